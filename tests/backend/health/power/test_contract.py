"""What holds for every kind of switch. One that the stand-in plug does not speak adds its own to STAND_INS."""

import json
from contextlib import contextmanager

import pytest

from backend.bench.errors import UserError
from backend.common.encryption import cipher
from backend.health.forms import PlugForm
from backend.health.models import Plug
from backend.health.power import switches
from backend.health.power.contract import SwitchFailed
from backend.health.services import plugs
from tests.support.power import running_plug
from tests.support.records import make_device, make_user

SECRET = "hunter2"


@contextmanager
def http_plug(**paths):
    with running_plug(password=SECRET) as plug:
        urls = {name: plug.url + path for name, path in ({"url": ""} | paths).items()}
        yield plug, urls | {"password": SECRET}


# Each yields something with `is_on` and `cuts`, and the settings that reach it.
STAND_INS = {
    "off-and-on": lambda: http_plug(url="/off", on_url="/on"),
    "cycle": lambda: http_plug(url="/cycle"),
}


@pytest.fixture(params=switches())
def kind(request):
    return request.param


def stand_in(kind):
    return STAND_INS.get(kind, http_plug)()


def entered(kind, settings):
    """As a browser sends the form: with what it showed at first."""
    shown = {each.name: each.value() for each in PlugForm(None, None) if each.value() is not None}
    form = PlugForm(shown | {"kind": kind} | settings, None)
    assert form.errors == {}
    return form.switch


def test_what_is_entered_is_stored_and_cuts_the_power_once(db, kind):
    with stand_in(kind) as (outlet, settings):
        plugs.set_plug(make_device(), entered(kind, settings), make_user())
        switch = plugs.switch_of(Plug.objects.get(kind=kind))
        switch.set_power(on=False, off_s=1)
        assert (outlet.cuts, outlet.is_on) == (1, switch.turns_on_by_itself)
        if not switch.turns_on_by_itself:
            switch.set_power(on=True)
        assert (outlet.cuts, outlet.is_on) == (1, True)


def test_it_can_be_called_off_at_the_last_moment(kind):
    def call_off():
        raise UserError("Too late.")

    with stand_in(kind) as (outlet, settings):
        with pytest.raises(UserError, match="Too late"):
            entered(kind, settings).set_power(on=False, before_sending=call_off)
        assert outlet.cuts == 0


def test_it_fails_once_it_is_gone_and_shows_no_secret(kind):
    with stand_in(kind) as (_, settings):
        switch = entered(kind, settings)
    with pytest.raises(SwitchFailed) as failure:
        switch.set_power(on=False)
    assert SECRET not in f"{failure.value} {switch} {switch!r} {switch.location} {PlugForm(None, switch)}"
    assert switch.is_same_as(entered(kind, settings))


def test_kinds_that_share_a_field_define_it_alike():
    fields = {}
    for switch in switches().values():
        for name, setting in switch.model_json_schema()["properties"].items():
            assert fields.setdefault(name, setting) == setting


def test_the_form_offers_tasmota_first():
    assert next(iter(PlugForm(None, None).fields["kind"].choices)) == ("tasmota", "Tasmota")


@pytest.mark.parametrize("name", ["tasmota", "shelly-1", "shelly-2", "off-and-on", "cycle"])
def test_a_plug_that_was_stored_with_the_settings_of_all_kinds_is_read(name):
    stored = {"kind": name, "url": "http://127.0.0.1:9", "on_url": "", "number": 2, "method": "PUT"}
    stored |= {"user": "", "password": SECRET}
    switch = plugs.switch_of(Plug(kind=name, encrypted_outlet=cipher().encrypt(json.dumps(stored).encode())))
    assert switch.kind == name
    assert switch.model_dump().items() <= stored.items()


def test_a_plug_of_an_unknown_kind_asks_to_be_entered_again():
    with pytest.raises(UserError, match="Enter it again"):
        plugs.switch_of(Plug(kind="gone"))
