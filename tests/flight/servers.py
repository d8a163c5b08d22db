"""Real counterparts on loopback: mediamtx, FFmpeg, mosquitto and Chromium."""

import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from tests.flight.standins import ground, wait_for
from tests.tools import missing, need

_STAMP_BITS, _STAMP_PX = 24, 12


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(command, port, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **quiet) as server:
        try:
            wait_for(lambda: is_open(port))
            yield server
        finally:
            server.kill()


@contextlib.contextmanager
def rtsp_server(folder):
    port, off = free_port(), ("rtmp", "hls", "webrtc", "srt")
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"]}
    settings |= dict.fromkeys(off, False) | {"paths": {"all_others": {}}}
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with serving([need("mediamtx"), "mediamtx.yml"], port, folder):
        yield f"rtsp://127.0.0.1:{port}/camera"


class Publisher:
    """An H.264 stream of `picture(index)`. By default moving ground, with the time drawn in."""

    def __init__(self, url, size_hw=(192, 320), picture=None, fps=30):
        self.frozen, self._fps = False, fps
        self._picture = picture or functools.partial(_stamped, ground(size_hw))
        source = f"-f rawvideo -pix_fmt bgr24 -s {size_hw[1]}x{size_hw[0]} -r {fps} -i -"
        codec = "-c:v libx264 -preset ultrafast -tune zerolatency -threads 1 -g 15 -pix_fmt yuv420p"
        words = f"-v quiet {source} {codec} -f rtsp -rtsp_transport tcp {url}".split()
        self.process = subprocess.Popen([need("ffmpeg"), *words], stdin=subprocess.PIPE, bufsize=0)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self):
        self.process.kill()
        self.process.wait()
        self._thread.join()

    def _run(self):
        due_s, index = time.monotonic(), 0
        with contextlib.suppress(OSError), self.process.stdin as pipe:
            while True:
                if not self.frozen:
                    index += 1
                    pixels = self._picture(index)
                pipe.write(pixels.tobytes())
                due_s = max(due_s + 1 / self._fps, time.monotonic() - 0.1)
                time.sleep(max(due_s - time.monotonic(), 0))


def _stamped(texture, index):
    pixels = np.roll(texture, 2 * index, axis=1)
    bits = round(time.monotonic() * 1000) >> np.arange(_STAMP_BITS) & 1
    pixels[:_STAMP_PX, : _STAMP_BITS * _STAMP_PX] = np.repeat(bits * 255, _STAMP_PX)[:, None]
    return pixels


def stamp_age_ms(pixels):
    bits = pixels[_STAMP_PX // 2, _STAMP_PX // 2 :: _STAMP_PX, 1][:_STAMP_BITS] > 127
    return (round(time.monotonic() * 1000) - int(bits @ (1 << np.arange(_STAMP_BITS)))) % 2**24


def broker(folder, port, *settings):
    lines = ["user root", f"listener {port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
    (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    return serving([need("mosquitto"), "-c", "mosquitto.conf"], port, folder)


@contextlib.contextmanager
def subscriber(port, login=None, ca=None, lasting_id=""):
    """Yields each topic's payloads so far. With an id, the broker keeps what it misses."""
    from paho.mqtt import client as paho

    client = paho.Client(paho.CallbackAPIVersion.VERSION2, lasting_id, clean_session=not lasting_id)
    topics, ready = {}, threading.Event()
    client.on_message = lambda _, __, m: topics.setdefault(m.topic, []).append(m.payload.decode())
    client.on_subscribe = lambda *_: ready.set()
    if login:
        client.username_pw_set(*login)
    if ca:
        client.tls_set(ca)
    client.connect("127.0.0.1", port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        assert ready.wait(10)
        yield topics
    finally:
        client.disconnect()
        client.loop_stop()


@contextlib.contextmanager
def mavsdk_station(port):
    """MAVSDK as the ground station. Yields the texts that it has shown so far."""
    need("mavsdk", module=True)
    import mavsdk
    from mavsdk.plugins.telemetry import Telemetry

    kind = mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.GROUND_STATION)
    with mavsdk.Mavsdk(kind) as sdk:
        sdk.add_any_connection(f"udpin://127.0.0.1:{port}")
        station, shown = Telemetry(sdk.first_autopilot(30)), []
        station.subscribe_status_text(lambda status, _: shown.append(status.text))
        yield shown


@contextlib.contextmanager
def mavproxy(folder, master, *outs):
    """MAVProxy as a router, run as a program of its own."""
    home = Path(os.environ.get("EDGEFIRE_TOOLS", "")) / "mavproxy"
    if not (home / "MAVProxy").is_dir():
        missing("MAVProxy")
    quiet = "--daemon --non-interactive --no-state --mav20 --default-modules=output,link"
    links = [f"--master={master}", *(f"--out={out}" for out in outs)]
    command = [sys.executable, "-m", "MAVProxy.mavproxy", *quiet.split(), *links]
    environment = os.environ | {"PYTHONPATH": str(home), "HOME": str(folder)}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=environment, **streams) as router:
        try:
            yield router
        finally:
            router.kill()


@contextlib.contextmanager
def browser_page():
    need("playwright", module=True)
    from playwright.sync_api import sync_playwright

    # The browser resolves no name, so that it reaches nothing but our page.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=need("chromium"), args=flags)
        yield browser.new_page()
        browser.close()
