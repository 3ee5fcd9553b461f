"""A namespace router that can be rebooted, and a smart plug on loopback that stops and starts its SSH server."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from requests.auth import HTTPDigestAuth, _basic_auth_str
from requests.utils import parse_dict_header

from tests.support.flashing import FlashableRouter

_STOP = "cd /; . /etc/lab/firmware.sh; stop_processes 2>/dev/null"
_CHALLENGE = 'qop="auth", realm="shellyplug-1", nonce="60dc59c6", algorithm=SHA-256'


class PoweredRouter(FlashableRouter):
    def __init__(self, hosts):
        super().__init__(hosts)
        self.is_broken, self._is_on = False, True
        found = self.host.run("for each in $(which -a reboot); do head -c 40 $each; echo; done; type reboot")
        is_stand_in = "/run/reboots" in found and "ELF" not in found and found.endswith("sbin/reboot\n")
        assert is_stand_in, f"`reboot` must be the stand-in, or it could act on this machine: {found!r}"
        self.write("/run/at-reboot", f"{_STOP}; restart")

    def die(self):
        self.host.run(_STOP)

    def ignore_reboots(self):
        self.host.run("rm /run/at-reboot")

    def set_power(self, is_on):
        if is_on != self._is_on:
            self._is_on = is_on
            self.reboot() if is_on and not self.is_broken else self.die()


class _Handler(BaseHTTPRequestHandler):
    """Speaks Tasmota, both Shellys, and /off, /on and /cycle. It has no timer."""

    def do_GET(self):
        plug, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        plug.requests.append(f"{self.command} {self.path}")
        with suppress(ConnectionError):
            if plug.answer:
                return plug.answer(self)
            # Tasmota with SetOption128 0 closes the connection, unless the request names its own address.
            if url.path == "/cm" and self.headers.get("Referer", "").find(plug.own_address) != len("http://"):
                return None
            if plug.password and not self._is_let_in(url.path, query):
                return self._send(401, {}, {"WWW-Authenticate": f"Digest {_CHALLENGE}"})
            word = query.get("cmnd") or query.get("turn") or query.get("on") or url.path
            is_on, was_on = word.endswith(("on", "true")), plug.is_on
            if is_on and not was_on and plug.is_stuck:
                return self._send(500, {})
            for each in [False, True] if word == "/cycle" else [is_on]:
                plug.cuts += plug.is_on and not each
                plug.feed(each)
                plug.is_on = each
            return self._send(200, {"POWER": "ON" if is_on else "OFF", "ison": is_on, "was_on": was_on})

    do_POST = do_GET

    def _is_let_in(self, path, query):
        password, given = self.server.password, self.headers.get("Authorization", "")
        if path == "/cm":
            return (query.get("user"), query.get("password")) == ("admin", password)
        if path.startswith("/rpc/"):
            return given.startswith("Digest ") and _is_right_digest(given, self.path, password)
        return given == _basic_auth_str("admin", password.encode())

    def _send(self, status, answer, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


def _is_right_digest(header, target, password):
    """Judged by requests' own implementation, made to use the same client nonce."""
    given = parse_dict_header(header.removeprefix("Digest "))
    judge = HTTPDigestAuth("admin", password)
    judge.init_per_thread_state()
    judge._thread_local.chal = parse_dict_header(_CHALLENGE)
    with patch("requests.auth.hashlib.sha1") as sha1:
        sha1.return_value.hexdigest.return_value = given["cnonce"]
        expected = judge.build_digest_header("GET", f"http://plug{target}")
    return given == parse_dict_header(expected.removeprefix("Digest "))


@contextmanager
def running_plug(feed=lambda is_on: None, password=""):
    """`cuts` counts how often it went off. With `is_stuck` it stays off, and `answer` replaces all that it does."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as plug:
        plug.feed, plug.password, plug.answer = feed, password, None
        plug.is_on, plug.is_stuck, plug.cuts, plug.requests = True, False, 0, []
        plug.own_address = "127.0.0.1"
        plug.url = f"http://127.0.0.1:{plug.server_port}"
        threading.Thread(target=plug.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield plug
        finally:
            plug.shutdown()
