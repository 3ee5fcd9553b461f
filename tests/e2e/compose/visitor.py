"""A visitor with cookies, who reaches the site through a port of 127.0.0.1 whatever its URL says."""

import json
import socket
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message
    text: str


class Visitor:
    def __init__(self, url, port, tls=None):
        self._url, self._port, self._tls = url, port, tls
        self.cookies = SimpleCookie()

    def ask(self, path, body=None, headers=None):
        site = urlsplit(self._url)
        usual = {
            "Host": site.netloc,
            "Origin": self._url,
            "Cookie": "; ".join(f"{name}={each.value}" for name, each in self.cookies.items()),
            "X-CSRFToken": self.cookies["csrftoken"].value if "csrftoken" in self.cookies else "",
        }
        connection = HTTPConnection("127.0.0.1", self._port)
        connection.sock = socket.create_connection(("127.0.0.1", self._port), timeout=60)
        try:
            if self._tls:
                connection.sock = self._tls.wrap_socket(connection.sock, server_hostname=site.hostname)
            connection.request("GET" if body is None else "POST", path, body, usual | (headers or {}))
            response = connection.getresponse()
            for cookie in response.headers.get_all("Set-Cookie", []):
                self.cookies.load(cookie)
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def api(self, route, content=None):
        body = None if content is None else json.dumps(content)
        answer = self.ask(f"/api/v1/{route}", body, {"Content-Type": "application/json"})
        assert answer.status in (200, 201), f"{route} answered {answer.status}: {answer.text[:500]}"
        return json.loads(answer.text)

    def log_in(self, name, password, headers=None):
        """Returns whether it worked."""
        self.ask("/accounts/login/")
        form = {"Content-Type": "application/x-www-form-urlencoded"} | (headers or {})
        answer = self.ask("/accounts/login/", urlencode({"login": name, "password": password}), form)
        return answer.status == 302
