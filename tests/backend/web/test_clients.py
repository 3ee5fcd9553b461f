"""The real web server, and the ways in which ordinary clients and proxies speak HTTP."""

import socket

import pytest

from tests.support.submitting import report_upload
from tests.support.web import LARGE_FILE, UPLOADS, answer_on, head, web_server


@pytest.fixture(scope="module")
def server(django_db_setup):
    with web_server() as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def until_closed(connection):
    with connection.makefile("rb") as file:
        return file.read()


def test_a_body_that_waits_for_leave_gets_it(visitors):
    data = report_upload()
    client = visitors.send(head("POST", UPLOADS, {"Content-Length": len(data), "Expect": "100-continue"}))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(data)
    assert answer_on(client).status == 201


def test_a_body_that_is_too_large_gets_no_leave(visitors):
    client = visitors.send(head("POST", UPLOADS, {"Content-Length": 10**8, "Expect": "100-continue"}))
    assert client.recv(12) == b"HTTP/1.1 413"


def test_head_has_no_body_and_pipelined_requests_are_answered(visitors):
    heads = [head("HEAD", path) for path in ("/", LARGE_FILE, "/data/tunnelbench.jsonl.gz", "/submit/")]
    said = until_closed(visitors.send(b"".join(heads) + head("GET", "/healthz", {"Connection": "close"})))
    assert [part[:12] for part in said.split(b"\r\n\r\n")[:-1]] == [b"HTTP/1.1 200"] * 5


@pytest.mark.parametrize("path", ["/", "/data/tunnelbench.jsonl.gz", "http://127.0.0.1/"])
@pytest.mark.parametrize("headers", ["", "Connection: keep-alive\r\n"])
def test_http_1_0_gets_no_chunks(visitors, path, headers):
    response = answer_on(visitors.send(f"GET {path} HTTP/1.0\r\n{headers}\r\n".encode()))
    assert (response.status, response.chunked, bool(response.content)) == (200, False, True)


@pytest.mark.parametrize(
    ("request_head", "status"),
    [
        (head("OPTIONS", "*"), 404),
        (head("GET", "//127.0.0.1/healthz"), 404),
        (head("GET", "http://127.0.0.1"), 200),
        (head("GET", "/%ff%00/"), 404),
        (head("GET", "/?q=%C3%A9", {"User-Agent": "\u00e9"}), 200),
        (head("GET", "/", {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}), 200),
        (head("GET", "/", {"X-Forwarded-For": "unknown, [::1]:80", "X-Forwarded-Proto": "https"}), 200),
        (head("GET", "/healthz", {"Transfer-Encoding": "chunked"}) + b"0\r\n\r\n", 200),
    ],
)
def test_unusual_requests_are_answered(visitors, request_head, status):
    assert answer_on(visitors.send(request_head)).status == status


def test_a_websocket_is_refused(visitors):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13}
    client = visitors.send(head("GET", "/", headers | {"Sec-WebSocket-Key": "A" * 22 + "=="}))
    client.shutdown(socket.SHUT_WR)
    assert until_closed(client).startswith(b"HTTP/1.1 403")
