import time
import tracemalloc

import pytest

from backend.bench.errors import UserError
from backend.health.power import http, switches
from backend.health.power.contract import SwitchFailed
from backend.health.power.tasmota import Tasmota
from tests.support import hostile
from tests.support.power import running_plug
from tests.support.receiver import answering

PASSWORD = "pä ss&word"


@pytest.fixture
def plug():
    with running_plug() as running:
        yield running


def switch_of(plug, kind, **fields):
    urls = (
        {"url": f"{plug.url}/off", "on_url": f"{plug.url}/on"} if kind == "off-and-on" else {"url": plug.url}
    )
    return switches()[kind](**urls | fields)


@pytest.mark.parametrize(
    ("kind", "requests"),
    [
        ("tasmota", ["GET /cm?cmnd=Power2%20off", "GET /cm?cmnd=Power2%20on"]),
        ("shelly-1", ["GET /relay/1?turn=off&timer=15", "GET /relay/1?turn=on"]),
        (
            "shelly-2",
            ["GET /rpc/Switch.Set?id=1&on=false&toggle_after=15", "GET /rpc/Switch.Set?id=1&on=true"],
        ),
        ("off-and-on", ["POST /off", "POST /on"]),
    ],
)
def test_each_kind_is_switched_its_own_way_and_past_any_proxy(plug, monkeypatch, kind, requests):
    monkeypatch.setenv("http_proxy", plug.url)
    for on in (False, True):
        switch_of(plug, kind, number=2, method="POST").set_power(on=on, off_s=10)
    assert plug.requests == requests


@pytest.mark.parametrize("kind", ["tasmota", "shelly-1", "shelly-2", "off-and-on"])
def test_only_the_right_password_switches(plug, kind):
    plug.password = PASSWORD
    with pytest.raises(SwitchFailed, match=r"^The plug refused the user name or password\.$"):
        switch_of(plug, kind, password="wrong").set_power(on=False)
    assert plug.is_on
    switch_of(plug, kind, password=PASSWORD).set_power(on=False)
    assert not plug.is_on


def test_tasmota_is_given_its_own_address_as_the_referer_even_if_it_goes_by_a_name(plug):
    Tasmota(url=plug.url.replace("127.0.0.1", "localhost")).set_power(on=False)
    assert not plug.is_on


def test_a_tasmota_that_knows_itself_by_another_address_has_its_setting_named(plug):
    plug.own_address = "198.18.0.9"
    with pytest.raises(SwitchFailed, match="SetOption128 1"):
        switch_of(plug, "tasmota").set_power(on=False)
    assert plug.is_on


def trickle(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nX: ")
    for _ in range(100):
        request.wfile.write(b"x")
        time.sleep(0.05)


def flood(request):
    answering(200)(request)
    for _ in range(1000):
        request.wfile.write(b"[" * 65536)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (answering(302, Location="/cm?cmnd=Power1%20off"), "Redirects are not followed"),
        (answering(200, b'{"Command":"Unknown"}'), "did not confirm"),
        (answering(200, b'{"POWER":"ON"}'), "did not confirm"),
        (answering(200, b"\xff<b>"), "did not confirm"),
        (flood, "did not confirm"),
        (trickle, "did not answer within"),
        (lambda request: request.wfile.write(b"hello\n"), "not HTTP"),
    ],
)
def test_a_bad_answer_is_an_error_that_holds_no_secret(plug, monkeypatch, answer, message):
    monkeypatch.setattr(http, "DEADLINE_S", 0.3 if answer is trickle else 10)
    plug.answer = answer
    with pytest.raises(SwitchFailed, match=message) as raised:
        switch_of(plug, "tasmota", password="hunter2").set_power(on=False)
    assert ("hunter2" in str(raised.value), len(plug.requests)) == (False, 1)


def test_the_lease_is_looked_at_again_after_a_challenge(plug):
    def require_lease():
        if plug.requests:
            raise UserError("Too late.")

    plug.password = PASSWORD
    with pytest.raises(UserError, match="Too late"):
        switch_of(plug, "shelly-2", password=PASSWORD).set_power(on=False, before_sending=require_lease)
    assert plug.is_on


@pytest.mark.parametrize("start", [b"\r\n", b"Transfer-Encoding: chunked\r\n\r\n-1\r\n"])
def test_only_the_start_of_an_endless_answer_is_read(start):
    async def greeting(write, drain):
        write(b"HTTP/1.1 200 OK\r\n" + start)
        await hostile.flood(write, drain)

    with hostile.hostile_device(greeting=greeting) as server:
        tracemalloc.start()
        try:
            with pytest.raises(SwitchFailed, match=r"did not confirm|was not HTTP"):
                Tasmota(url=f"http://127.0.0.1:{server.port}").set_power(on=True)
            assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (("tasmota", "", 1), ("shelly-1", ":80/", 1), True),
        (("tasmota", "", 1), ("tasmota", ":443", 1), True),
        (("tasmota", "", 1), ("tasmota", "", 2), False),
        (("tasmota", "", 1), ("tasmota", ":81", 1), False),
        (("tasmota", "", 2), ("cycle", "/a", 1), True),
        (("off-and-on", "/a", 1), ("cycle", "/a", 2), True),
        (("cycle", "/a?n=1", 1), ("cycle", "/a?n=2", 1), False),
    ],
)
def test_two_switches_are_one_outlet_unless_they_are_known_to_differ(one, other, is_same):
    one, other = (switches()[kind](url=f"http://127.0.0.1{end}", number=n) for kind, end, n in (one, other))
    assert (one.is_same_as(other), other.is_same_as(one)) == (is_same, is_same)
