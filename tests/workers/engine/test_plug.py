import time

import pytest

from backend.bench.devices.outlets import Outlet
from backend.bench.errors import UserError
from tests.support.power import running_plug
from tests.support.receiver import answering
from workers.engine import plug as engine
from workers.engine.plug import PlugFailed, switch

PASSWORD = "pä ss&word"


@pytest.fixture
def plug():
    with running_plug() as running:
        yield running


def outlet_of(plug, kind, **fields):
    urls = (
        {"url": f"{plug.url}/off", "on_url": f"{plug.url}/on"} if kind == "off-and-on" else {"url": plug.url}
    )
    return Outlet(kind=kind, **urls | fields)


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
        switch(outlet_of(plug, kind, number=2, method="POST"), on=on, off_s=10)
    assert plug.requests == requests


@pytest.mark.parametrize("kind", ["tasmota", "shelly-1", "shelly-2", "off-and-on"])
def test_only_the_right_password_switches(plug, kind):
    plug.password = PASSWORD
    with pytest.raises(PlugFailed, match=r"^The plug refused the user name or password\.$"):
        switch(outlet_of(plug, kind, password="wrong"), on=False)
    assert plug.is_on
    switch(outlet_of(plug, kind, password=PASSWORD), on=False)
    assert not plug.is_on


def test_tasmota_is_given_its_own_address_as_the_referer_even_if_it_goes_by_a_name(plug):
    switch(Outlet(kind="tasmota", url=plug.url.replace("127.0.0.1", "localhost")), on=False)
    assert not plug.is_on


def test_a_tasmota_that_knows_itself_by_another_address_has_its_setting_named(plug):
    plug.own_address = "198.18.0.9"
    with pytest.raises(PlugFailed, match="SetOption128 1"):
        switch(outlet_of(plug, "tasmota"), on=False)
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
    monkeypatch.setattr(engine, "DEADLINE_S", 0.3 if answer is trickle else 10)
    plug.answer = answer
    with pytest.raises(PlugFailed, match=message) as raised:
        switch(outlet_of(plug, "tasmota", password="hunter2"), on=False)
    assert ("hunter2" in str(raised.value), len(plug.requests)) == (False, 1)


def test_the_lease_is_looked_at_again_after_a_challenge(plug):
    def require_lease():
        if plug.requests:
            raise UserError("Too late.")

    plug.password = PASSWORD
    with pytest.raises(UserError, match="Too late"):
        switch(outlet_of(plug, "shelly-2", password=PASSWORD), on=False, before_sending=require_lease)
    assert plug.is_on
