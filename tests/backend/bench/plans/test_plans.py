import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.documents import read_document
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.bench.tunnels import tunnels
from backend.common.installation.presets import presets

SWEEP = """\
name: Café
tunnels:
  - none
  - tunnel: openvpn
    options:
      transport: [udp, tcp]
traffic: [tcp, ping]
duration_s: 10
"""
SIZES = list(range(1300, 1360))


def read(source):
    return read_document(Plan, source, "The plan")


def test_lists_are_swept_and_defaults_filled_in():
    cases = read(SWEEP).cases

    assert [str(case) for case in cases[3:7]] == [
        "OpenVPN, TCP upload",
        "OpenVPN, TCP download",
        "OpenVPN, ping",
        "OpenVPN (transport tcp), TCP upload",
    ]
    assert [case.number for case in cases] == list(range(1, 10))
    assert cases[3].options["cipher"] == "aes-256-gcm"


def test_a_setting_that_cannot_change_a_case_does_not_repeat_it():
    plan = read(
        "{name: a, tunnels: [none, gre], traffic: ping, settings: {tunnel_mtu: [1300, 1400], nat: off}}"
    )

    assert [case.label for case in plan.cases] == [
        "No tunnel (nat off)",
        "GRE (nat off, tunnel_mtu 1300)",
        "GRE (nat off, tunnel_mtu 1400)",
    ]
    assert len({case.baseline_key for case in plan.cases}) == 1


def test_both_directions_at_once_are_two_cases_of_one_trial():
    plan = read(
        "{name: a, tunnels: none, repeats: 1, traffic: {kind: tcp, direction: [upload, simultaneous]}}"
    )

    assert [[case.number for case in group] for group in plan.trial_groups] == [[1], [2, 3]]


def test_a_case_listed_twice_runs_once():
    plan = read(
        "{name: a, tunnels: [openvpn, none, {tunnel: OpenVPN, options: {transport: UDP}}], traffic: [ping, ping]}"
    )

    assert [case.tunnel for case in plan.cases] == ["openvpn", "none"]


@pytest.mark.parametrize(
    "saved",
    [
        SWEEP.replace("\n", "\r\n").encode("utf-8-sig"),
        SWEEP.encode("utf-16"),
        SWEEP.encode("cp1252"),
        SWEEP.replace("  ", "\u00a0\u00a0").encode(),
        SWEEP.replace("\n", " \t\n").encode(),
        SWEEP.replace("10", "010").encode(),
        f"```yaml\n{SWEEP}```\n".encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert read(saved) == read(SWEEP)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "is empty"),
        ("- none", "does not hold settings"),
        ("name: a\ntunnels: wiregard", "Did you mean 'wireguard'"),
        ("name: a\ntunnels: none\nrepeat: 3", "repeat: is not a known setting. Did you mean 'repeats'"),
        ("name: a\ntunnels: []", "tunnels: should have at least 1 item, not 0"),
        ("name: a\ntunnels: none\ntunnels: gre", "line 3: 'tunnels' is given twice"),
        ("name: a\ntunnels:\n\t- none", "line 3: a tab"),
        ("name: a\ntunnels: none\nduration_s: 1:30", "duration_s: should be a valid integer"),
        ("name: a\ntunnels: none\nrepeats: yes", "repeats: should be a valid integer"),
        ("name: a\ntunnels: {tunnel: none, options: {mtu: 1}}", "none has no option 'mtu'"),
        ("name: a\ntunnels: {tunnel: openvpn, options: {cipher: 'x; reboot'}}", "cipher: should be"),
        ("name: a\ntunnels: none\ntraffic: {kind: ping, direction: upload}", "ping takes no direction"),
        ("name: a\ntunnels: none, gre", r"in brackets: \[none, gre\]"),
        (
            "name: a\ntunnels: {tunnel: openvpn, options: {tun_mtu: 9000}}\nsettings: {tunnel_mtu: 1400}",
            "MTU twice",
        ),
        ("name: a\ntunnels: ipip\nsettings: {ip_version: 6}", "IPIP cannot carry IPv6"),
        (
            "name: a\ntopology: endpoint\ntunnels: {tunnel: openvpn, options: {device: tap-bridged}}",
            "has no client",
        ),
        ("name: a\ntunnels: none\ntraffic: udp", "udp needs a rate_bps"),
        ("name: a\ntunnels: none\ntraffic: {kind: tcp, payload_bytes: 64}", "no TCP segments under 76"),
        ("name: a\ntunnels: none\ntraffic: {kind: udp-search, direction: simultaneous}", "one direction"),
        ("name: a\ntunnels: none\nsettings: {firewall: off, nat: [on, off]}", "need connection tracking"),
        ("name: a\ntunnels: none\nsettings: {link_mtu: 1000}", "link_mtu.*1280"),
        ("name: a\ntunnels: none\nsettings: {tunnel_mtu: 1400}", "tunnel_mtu would change none"),
        ("name: a\ntunnels: gre\ntopology: endpoint\nsettings: {nat: on}", "nat would change none"),
        ("name: a\ntunnels: [none, gre]\nbudget_s: 80000\nduration_s: 600", "Lower budget_s"),
        (
            f"name: a\ntunnels: none\ntraffic: {{kind: tcp, payload_bytes: {list(range(100, 400))}}}",
            "600 cases",
        ),
        ("name: a\ntunnels: [none, gre]\nrepeats: 100\nduration_s: 600", "the limit is 24"),
        ("name: a\ntunnels: &loop [*loop]", "more than 20000 values"),
        ("name: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("name: a\ntunnels: none\nsettings: {nat: maybe}", r"on or off\), not 'maybe'$"),
        ("name: a\ntunnels: none\nsettings: {ip_version: [4, 6], nat: [off, on]}", "nat is for IPv4 only"),
        ("name: a\ntunnels: gre\nsettings: {ip_version: 6, tunnel_mtu: [null, 1000]}", "at least 1280"),
        (
            "name: a\ntunnels: none\ntraffic: {kind: tcp, direction: both}",
            "direction, item 1: should be 'upload', 'download' or 'simultaneous', not 'both'$",
        ),
        (
            "name: a\ntunnels: {tunnel: openvpn, options: {cipher: [[none]]}}",
            "cipher, item 1: should be one word or number[^\n]*$",
        ),
        (
            f"name: a\ntunnels: [&a {{tunnel: openvpn, options: {{tun_mtu: {SIZES}, mssfix: {SIZES}}}}}, *a, *a]",
            "tunnels: it has 10800 cases",
        ),
        ("[" * 5000, "nested too deeply"),
    ],
)
def test_a_wrong_plan_names_the_cause(source, message):
    with pytest.raises(UserError, match=message):
        read(source)


WORDS = [
    "name",
    "tunnels",
    "traffic",
    "tunnel",
    "options",
    "none",
    "tcp",
    ": ",
    "\n",
    "- ",
    "[",
    "]",
    "{",
    "}",
    "1",
    "!!int ",
]


@given(st.binary() | st.lists(st.sampled_from(WORDS)).map("".join))
def test_any_text_gives_a_plan_or_a_message(source):
    try:
        outcome = read(source).name
    except UserError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize("name", presets())
def test_presets_survive_being_stored(name):
    plan = presets()[name]

    assert Plan.model_validate_json(plan.model_dump_json()).cases == plan.cases


def test_a_new_tunnel_joins_the_preset_of_all_tunnels_at_its_end(monkeypatch):
    before = [case.tunnel for case in presets()["all-tunnels"].cases]
    monkeypatch.setitem(tunnels(), "another", tunnels()["wireguard"])

    assert [case.tunnel for case in presets()["all-tunnels"].cases] == [*before, "another"]
