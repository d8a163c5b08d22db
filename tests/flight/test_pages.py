import http.client
import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from edgefire.errors import InputError
from edgefire.flight.events import Alert, Event, Health, Problem, Scored
from edgefire.flight.outputs.view import View
from edgefire.flight.store.report import write_report
from tests.flight import servers
from tests.flight.standins import LABELS, found, ground, video_frames

TOKEN = "a-long-enough-token"


@pytest.fixture(scope="module")
def page():
    with servers.browser_page() as page:
        yield page


def test_live_page_shows_frame_events_blindness_and_its_own_loss(page):
    with closing(View("0", TOKEN, LABELS)) as view:
        capture = next(video_frames([ground()]))
        boxes = (found((9, 9, 50, 50)), found())
        view.scored(Scored(capture.source, 0, 0, (192, 320), capture.frame, *boxes))
        view.alert(Alert("new", Event(3, "fire", 0.9)), None)
        view.health(Health("watching", problems=(Problem("recording", "<b>disk</b>"),)))
        page.goto(f"{view.url}?token={TOKEN}")
        page.wait_for_function("document.getElementById('frame').naturalWidth === 320")
        assert page.inner_text("#state") == "Watching"
        assert "FIRE 90% no position #3" in page.inner_text("#events")
        assert page.inner_text("#warnings") == "<b>disk</b>"
        assert TOKEN not in page.url + page.content()
        view.health(Health("blind", "camera lost"))
        page.wait_for_selector("text=BLIND: camera lost")
    page.wait_for_selector("text=NO CONNECTION")


def status(view, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(view.url).port)) as client:
        client.request("GET", path, headers=headers)
        return client.getresponse().status


def test_token_guards_every_path_and_loopback_needs_none():
    with closing(View("0", TOKEN, LABELS)) as view:
        paths = ("/", "/state.json", "/frame.jpg", "/?token=wrong")
        assert {status(view, path) for path in paths} == {403}
        assert status(view, f"/state.json?token={TOKEN}") == 200
    with closing(View("0", None, LABELS)) as view:
        assert view.url.startswith("http://127.0.0.1:") and status(view, "/") == 200
        assert status(view, "/", Host="elsewhere.invalid") == 403


def test_page_beyond_loopback_is_refused_without_a_token(monkeypatch):
    monkeypatch.setattr("edgefire.flight.outputs.view._Server", pytest.fail)
    with pytest.raises(InputError, match="token"):
        View("0.0.0.0:8080", None, LABELS)


def test_stored_flight_that_was_cut_off_gives_an_offline_report(page, tmp_path):
    shutil.copy(Path(__file__).with_name("stored_events.jsonl"), tmp_path / "events.jsonl")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(uri := write_report(tmp_path).as_uri())
    text = page.inner_text("body")
    for part in (
        "45.00120, 7.00110 ± 18 m",
        "Bearing 280°",
        "4.5 s",
        "camera lost",
        "<script>",
        "cut off",
    ):
        assert part in text
    assert (page.locator(".mark").count(), page.locator(".blind-leg").count()) == (2, 1)
    assert [url for url in requests if "127.0.0.1" not in url] == [uri]


def test_report_refuses_an_empty_folder_and_a_newer_format(tmp_path):
    with pytest.raises(InputError, match="holds no flight"):
        write_report(tmp_path)
    (tmp_path / "events.jsonl").write_text('{"type": "start", "format": 2}\n')
    with pytest.raises(InputError, match="newer"):
        write_report(tmp_path)
