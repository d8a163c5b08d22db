import subprocess
import sys

import numpy as np
import pytest

from tests.flight import servers
from tests.flight.standins import ground, noisy_video, with_flame


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def fire_model(tmp_path_factory):
    from tests.flight.standins import write_red_model

    return write_red_model(tmp_path_factory.mktemp("model") / "red.onnx")


@pytest.fixture(scope="session")
def fire_video(tmp_path_factory):
    """Three seconds with one flame in the middle."""
    return noisy_video(tmp_path_factory.mktemp("video") / "flame.avi", frames=60)


@pytest.fixture
def fire_stream(tmp_path_factory):
    """The same as an RTSP camera: unlike a file, that is no rehearsal."""
    texture = ground()
    with servers.rtsp_server(tmp_path_factory.mktemp("rtsp")) as url:
        camera = servers.Publisher(
            url, picture=lambda n: with_flame(np.roll(texture, n, 1)), fps=20
        )
        yield url
        camera.close()


@pytest.fixture
def start(tmp_path):
    """Start `edgefire run` in the background. Its messages go to `messages.txt`."""
    processes, log = [], tmp_path / "messages.txt"

    def run(*arguments, **options):
        command = [sys.executable, "-m", "edgefire", "run", *map(str, arguments)]
        with log.open("a") as stderr:
            processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=stderr, **options))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()
    assert not processes or "Traceback" not in log.read_text()
