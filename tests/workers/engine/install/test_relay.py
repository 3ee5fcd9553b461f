import socket
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from backend.bench.errors import UserError
from workers.engine.install import relay as limits
from workers.engine.install.opkg import temporary_configuration
from workers.engine.install.relay import serving


@pytest.fixture
def relay(feed):
    feed.files |= {"/base/a_1.0~b+c.ipk": b"content", "/base/file": b"x" * 100, "/private": b"secret"}
    with serving([feed.address]) as relay:
        relay.prefix = relay.path_of(feed.address)
        yield relay


def ask(relay, path, method="GET"):
    with closing(HTTPConnection("127.0.0.1", relay.server_port, timeout=30)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.mark.parametrize("name", ["a_1.0~b+c.ipk", "a_1.0%7Eb%2Bc.ipk"])
def test_a_file_beneath_a_feed_is_passed_on(relay, name):
    assert ask(relay, f"{relay.prefix}/{name}") == (200, b"content")


@pytest.mark.parametrize(
    "path",
    [
        "{}/../private",
        "{}/%2e%2e/private",
        "{}/%252e%252e/private",
        "{}/a/..%2f..%2fprivate",
        "{}/a%5c..%5cprivate",
        "{}/file?query",
        "{}/file%0a",
        "{}/",
        "{}0/file",
        "/0/file",
        "{feed}/file",
    ],
)
def test_nothing_else_is_fetched(relay, feed, path):
    assert ask(relay, path.format(relay.prefix, feed=feed.address))[0] == 403
    assert feed.requests == []


@pytest.mark.parametrize("method", ["POST", "PUT", "HEAD", "CONNECT"])
def test_only_get_is_served(relay, feed, method):
    assert ask(relay, f"{relay.prefix}/file", method)[0] == 501
    assert feed.requests == []


def test_a_redirect_is_followed_only_within_the_feeds(relay, feed):
    feed.redirects = {"/base/inside": "/base/file", "/base/outside": "/private"}
    assert ask(relay, f"{relay.prefix}/inside") == (200, b"x" * 100)
    assert ask(relay, f"{relay.prefix}/outside")[0] == 502
    assert "/private" not in feed.requests
    assert "outside the ticked feeds" in relay.faults[-1]


@pytest.mark.parametrize("declares_length", [True, False])
def test_a_file_that_is_too_large_is_not_passed_on(relay, feed, monkeypatch, declares_length):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 99)
    feed.declares_length = declares_length
    assert b"x" * 100 not in ask(relay, f"{relay.prefix}/file")[1]
    assert "larger than 99 B" in relay.faults[-1]


def test_the_total_is_capped(relay, feed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TOTAL_BYTES", 150)
    feed.declares_length = False
    answers = [ask(relay, f"{relay.prefix}/file") for _ in range(3)]
    assert [answers[0], answers[1][1], answers[2][0]] == [(200, b"x" * 100), b"", 502]


def test_the_number_of_requests_is_capped(relay, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUESTS", 1)
    assert ask(relay, f"{relay.prefix}/file")[0] == 200
    with pytest.raises(ConnectionError):
        ask(relay, f"{relay.prefix}/file")


def test_a_request_that_never_ends_is_hung_up_on(relay, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_TIMEOUT_S", 0.1)
    monkeypatch.setattr(limits._Handler, "timeout", None)
    with socket.create_connection(("127.0.0.1", relay.server_port), timeout=30) as client:
        client.sendall(b"GET /")
        answer = b""
        with suppress(ConnectionResetError):
            answer = client.recv(100)
        assert answer == b""


@pytest.mark.parametrize("address", ["http://feed.invalid/base?a=", "http://user:word@feed.invalid/base"])
def test_a_feed_that_is_no_plain_folder_is_refused(address):
    with pytest.raises(UserError, match="cannot be relayed"), serving([address]):
        pass


def test_opkgs_temporary_configuration_keeps_its_checks_and_drops_what_forces():
    own = """
        lists_dir ext /usr/lib/opkg/lists
        option check_signature
        option force_depends
        option http_proxy http://proxy.invalid
        src/gz base https://feed.invalid/base
        src/gz other https://feed.invalid/other
    """
    relayed = temporary_configuration(
        own, "/tmp/lists", {"https://feed.invalid/base": "http://127.0.0.1:1/0"}
    )
    assert relayed == "option check_signature\nsrc/gz base http://127.0.0.1:1/0\nlists_dir ext /tmp/lists\n"
    direct = temporary_configuration(own, "/tmp/lists", None)
    assert ("http_proxy" in direct, "src/gz other" in direct, "force" in direct) == (True, True, False)
