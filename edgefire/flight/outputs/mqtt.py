"""Events and health to an MQTT broker.

The retained topics `available` and `health`, and the outbox on disk, belong to the live flight. A
test alert or a replay is a guest: it publishes its events, and touches none of the three.
"""

from __future__ import annotations

import json
import math
import os
import queue
import re
import secrets
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edgefire.errors import InputError
from edgefire.flight.events import Alert, Health, Problem, Scored, utc
from edgefire.flight.outputs.outbox import Outbox, place_for
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.sink import Sink

MESSAGE_FORMAT = 1
PASSWORD_VARIABLE = "EDGEFIRE_MQTT_PASSWORD"
# The password runs to the last @, so it may hold any character unescaped.
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.-]+|\[[\da-f:]+\])(?::(?P<port>\d{1,5}))?(?:/(?P<prefix>[^#+?@\s]*))?",
    re.IGNORECASE,
)
_KEEPALIVE_S = 10
_HEALTH_EVERY_S = 5.0
_CLOSE_WAIT_S = 3.0


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    prefix: str
    tls: ssl.SSLContext | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)


def parse_broker(
    url: str, ca: Path | None = None, cert: Path | None = None, key: Path | None = None
) -> Broker:
    """No message quotes the URL, which may hold a password."""
    match = _URL.fullmatch(url.strip())
    if not match or not 0 < int(match["port"] or 1) < 65536:
        raise InputError("--mqtt must look like mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/PREFIX].")
    secure = match["scheme"].lower() == "mqtts"
    if not secure and (ca or cert or key):
        raise InputError("Certificates are for TLS, so --mqtt must start with mqtts://.")
    tls = None
    if secure:
        try:
            tls = ssl.create_default_context(cafile=ca)
            if cert:
                tls.load_cert_chain(cert, key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (ca, cert, key) if path)
            raise InputError(f"Cannot load {files}: missing, not PEM, or encrypted.") from error
    return Broker(
        match["host"].strip("[]"),
        int(match["port"] or (8883 if secure else 1883)),
        (match["prefix"] or "").strip("/") or "edgefire",
        tls,
        match["user"] and unquote(match["user"]),
        unquote(match["password"] or "") or os.environ.get(PASSWORD_VARIABLE),
    )


def open_sinks(setup: Setup) -> Iterator[Sink]:
    config = setup.config
    broker = parse_broker(config.mqtt or "", config.mqtt_ca, config.mqtt_cert, config.mqtt_key)
    yield MqttLink(broker, config.outbox, not setup.live or setup.replay, setup.replay)


class MqttLink(Sink):
    """Each broker and prefix has its own outbox below `outboxes`, which outlasts the run."""

    name = "MQTT"

    def __init__(
        self,
        broker: Broker,
        outboxes: Path | None = None,
        guest: bool = False,
        replay: bool = False,
    ) -> None:
        self._name, self._prefix = f"{broker.host}:{broker.port}", broker.prefix
        folder = None if guest else place_for(f"{self._name}/{self._prefix}", outboxes)
        self._outbox = Outbox(folder)
        if guest:  # it has no outbox to fall back on, so it waits while the broker keeps answering
            self.patience_s = math.inf
        self._guest, self._mark = guest, {"replay": True} if replay else {}
        self._available = f"{self._prefix}/available"
        self._echoed = False  # the broker lets us read `available`
        self._online_s = -math.inf  # when we last said so
        self._left = threading.Event()
        self._run_id = secrets.token_hex(6)
        self._alerts: queue.Queue[Alert] = queue.Queue()
        self._acknowledged: queue.Queue[int] = queue.Queue()
        self._health = Health("starting")
        self._told: tuple[object, ...] = ()
        self._told_s = 0.0
        self._trouble: str | None = None
        self._wake, self._closing = threading.Event(), threading.Event()
        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, f"edgefire-{self._run_id}")
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if not guest:
            client.will_set(self._available, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 4)
        client.max_queued_messages_set(100)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail = self._failed
        client.on_publish, client.on_message = self._published, self._heard
        client.connect_async(broker.host, broker.port, _KEEPALIVE_S)
        client.loop_start()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._thread.start()

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        self._alerts.put(alert)
        self._wake.set()

    def health(self, health: Health) -> None:
        self._health = health
        self._wake.set()

    def problem(self) -> Problem | None:
        if not (self._thread.is_alive() or self._closing.is_set()):
            return Problem("output", "MQTT has failed, and sends no more alerts.")
        if self._outbox.unwritable:
            text = "The MQTT outbox cannot be written, so alerts wait in memory only."
            return Problem("broker", text)
        trouble, over = self._trouble, self._closing.is_set()
        if over and len(self._outbox):
            trouble = trouble or "did not answer in time"
        fate = "Alerts wait in the outbox."
        if self._guest and over:
            trouble, fate = trouble if len(self._outbox) else None, "It has not got every alert."
        text = f"The MQTT broker {self._name} {trouble}. {fate}"
        return Problem("broker", text) if trouble else None

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join()

    def _connected(self, client: paho.Client, _: Any, flags: Any, reason: Any, *rest: Any) -> None:
        self._trouble = f"refuses us: {reason}" if reason.is_failure else None
        if not reason.is_failure:
            self._told = ()
            self._wake.set()

    def _heard(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        """An earlier run's last will can come long after this run has connected."""
        self._echoed = True
        if message.payload != b"online":
            self._online_s = -math.inf
            self._wake.set()

    def _disconnected(
        self, client: paho.Client, _: Any, flags: Any, reason: Any, *rest: Any
    ) -> None:
        self._echoed, self._online_s = False, -math.inf
        if reason.is_failure:
            self._trouble = self._trouble or "has dropped the connection"
        else:
            self._left.set()

    def _published(self, client: paho.Client, _: Any, message_id: int, *rest: Any) -> None:
        self._acknowledged.put(message_id)
        self._wake.set()

    def _failed(self, *_: Any) -> None:
        error = sys.exc_info()[1]  # paho calls this while it handles the error
        untrusted = isinstance(error, ssl.SSLCertVerificationError)
        self._trouble = "has a certificate that we cannot trust" if untrusted else "is unreachable"

    def _run(self) -> None:
        client, deadline_s = self._client, None
        # One event is under way at a time. After a reconnection paho sends that one again.
        sending: tuple[str, int] | None = None
        while True:
            self._wake.wait(0.5)
            self._wake.clear()
            closing = self._closing.is_set()
            while not self._alerts.empty():
                self._store(self._alerts.get())
            while not self._acknowledged.empty():
                message_id = self._acknowledged.get()
                if sending and sending[1] == message_id:
                    self._outbox.remove(sending[0])
                    sending, deadline_s = None, None if self._guest else deadline_s
            if client.is_connected():
                self._publish_online()
                self._publish_health()
                if sending is None and (oldest := self._outbox.oldest()):
                    message = client.publish(f"{self._prefix}/events", oldest[1], qos=1)
                    if message.rc != paho.MQTT_ERR_QUEUE_SIZE:
                        sending = (oldest[0], message.mid)
            if closing:
                deadline_s = deadline_s or time.monotonic() + _CLOSE_WAIT_S
                delivered = client.is_connected() and not len(self._outbox)
                if delivered or self._trouble or time.monotonic() > deadline_s:
                    break
        self._leave()

    def _leave(self) -> None:
        client = self._client
        if not client.is_connected():
            client.disconnect()
            return
        if not self._guest:
            state = "offline" if self._health.cause else "stopped"
            with suppress(RuntimeError, ValueError):
                client.publish(self._available, state, 1, True).wait_for_publish(1)
        # This only queues the packet. If the process ended first, the last will would go out.
        client.disconnect()
        self._left.wait(1)

    def _publish_online(self) -> None:
        """If an access list keeps us from watching the topic, it is renewed now and then."""
        stale = time.monotonic() - self._online_s > _HEALTH_EVERY_S
        if not self._guest and stale and (self._online_s == -math.inf or not self._echoed):
            self._online_s = time.monotonic()
            self._client.publish(self._available, "online", qos=1, retain=True)
            if not self._echoed:
                self._client.subscribe(self._available)

    def _store(self, alert: Alert) -> None:
        test = alert.event.label == "test"
        uid = f"{self._run_id}-{f'test-{secrets.token_hex(2)}' if test else alert.event.id}"
        record = {"uid": uid, **alert.record(), **self._mark, "format": MESSAGE_FORMAT}
        self._outbox.add(alert.type, uid, json.dumps(record).encode())

    def _publish_health(self) -> None:
        health, now_s = self._health, time.monotonic()
        news = (health.state, health.cause, health.problems)
        if self._guest and not self._mark:
            return
        if news != self._told or now_s - self._told_s >= _HEALTH_EVERY_S:
            self._told, self._told_s = news, now_s
            record = {"time": utc(), **health.record(), **self._mark, "format": MESSAGE_FORMAT}
            topic = f"{self._prefix}/replay/health" if self._mark else f"{self._prefix}/health"
            self._client.publish(topic, json.dumps(record), retain=not self._mark)
