"""A live page for a browser. A frame is drawn and encoded only when somebody asks for it."""

from __future__ import annotations

import hmac
import ipaddress
import json
import logging
import re
import socketserver
import threading
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, urlsplit

from edgefire import pages
from edgefire.errors import InputError
from edgefire.flight.drawing import jpeg
from edgefire.flight.events import Alert, Health, ProblemKind, Scored
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.sink import Sink

_TOKEN = re.compile(r"[\w.~-]{12,}", re.ASCII)
_COOKIE = re.compile(r"(?:^|;\s*)edgefire_token=([^;]*)")
_MOST_EVENTS, _MOST_CONNECTIONS = 100, 32

_log = logging.getLogger(__name__)


def open_sinks(setup: Setup) -> Iterator[Sink]:
    view = View(setup.config.view_at, setup.config.view_token, setup.class_names)
    _log.info("The live page is at %s%s", view.url, "?token=..." if view.token else "")
    yield view


class View(Sink):
    """`address` is [HOST:]PORT. With a `token`, a browser opens /?token=... once."""

    name, wants_pixels = "The live page", True
    fails_as: ProblemKind = "page"

    def __init__(self, address: str, token: str | None, class_names: Sequence[str]) -> None:
        if (
            not (match := re.fullmatch(r"(?:([\w.-]+):)?(\d{1,5})", address))
            or int(match[2]) > 65535
        ):
            raise InputError(f"--view-at is '{address}', but it must look like 127.0.0.1:8080.")
        host = match[1] or "127.0.0.1"
        if token is None and not _is_loopback(host):
            raise InputError(f"A page at {host} needs a token. Set EDGEFIRE_VIEW_TOKEN.")
        if token is not None and not _TOKEN.fullmatch(token):
            raise InputError("The token needs 12 or more letters, digits, dots or dashes.")
        self.token, self._class_names = token, class_names
        self._health = Health("starting")
        self._alerts: dict[int, Alert] = {}
        self._scored: Scored | None = None
        self._encoded: tuple[Scored | None, bytes] = (None, b"")
        self._encoding = threading.Lock()
        self._page = pages.render("flight_live.html").encode()
        try:
            self._server = _Server((host, int(match[2])), self)
        except OSError as error:
            raise InputError(f"Cannot serve the page at {address}: {error.strerror}.") from error
        self.url = f"http://{host}:{self._server.server_address[1]}/"
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def scored(self, scored: Scored) -> None:
        if scored.frame:
            self._scored = scored

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        alerts = self._alerts | {alert.event.id: alert}
        self._alerts = dict(list(alerts.items())[-_MOST_EVENTS:])

    def health(self, health: Health) -> None:
        self._health = health

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def content(self, path: str) -> tuple[str, bytes] | None:
        if path == "/":
            return "text/html; charset=utf-8", self._page
        if path == "/state.json":
            alerts = [
                alert.record() | {"summary": alert.event.summary()}
                for alert in reversed(self._alerts.values())
            ]
            state = {"health": self._health.record(), "alerts": alerts}
            return "application/json", json.dumps(
                state | {"has_frame": bool(self._scored)}
            ).encode()
        if path == "/frame.jpg" and (scored := self._scored) and scored.frame:
            with self._encoding:
                if self._encoded[0] is not scored:
                    self._encoded = (scored, jpeg(scored.frame, scored, self._class_names))
                return "image/jpeg", self._encoded[1]
        return None


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], view: View) -> None:
        super().__init__(address, _Handler)
        self.view = view
        self._connections: set[Any] = set()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return len(self._connections) <= _MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that leaves in mid-reply is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        url, token = urlsplit(self.path), self.server.view.token
        offered = parse_qs(url.query).get("token", [""])[0]
        cookie = _COOKIE.search(self.headers.get("Cookie", ""))
        if token is None:
            # Another site's page can point its own name at 127.0.0.1, but not hide that name.
            allowed = _is_loopback(urlsplit(f"//{self.headers.get('Host', '')}").hostname or "")
        else:
            given = offered or (cookie[1] if cookie else "")
            allowed = hmac.compare_digest(given.encode(), token.encode())
        if not allowed:
            self._reply(HTTPStatus.FORBIDDEN, "text/plain", b"Open /?token=... with the token.\n")
        elif token and offered and url.path == "/":
            keep = f"edgefire_token={token}; HttpOnly; SameSite=Lax; Path=/"
            self._reply(
                HTTPStatus.SEE_OTHER, "text/plain", b"", {"Location": "/", "Set-Cookie": keep}
            )
        elif content := self.server.view.content(url.path):
            self._reply(HTTPStatus.OK, *content)
        else:
            self._reply(HTTPStatus.NOT_FOUND, "text/plain", b"Not found.\n")

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line can hold the token."""

    def _reply(
        self, status: HTTPStatus, kind: str, body: bytes, extra: dict[str, str] | None = None
    ) -> None:
        self.send_response(status)
        headers = {"Content-Type": kind, "Content-Length": str(len(body))}
        headers |= {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
        for name, value in (headers | (extra or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
