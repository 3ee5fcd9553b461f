import pytest

from backend.bench.devices import testbeds
from backend.bench.devices.testbeds import Login, Router, fingerprint
from backend.bench.measure.progress import LogEntry
from backend.bench.uploads.redaction import without_access
from tests.support.engine import ssh_key
from tests.support.pages import public_key
from workers.engine.errors import StepFailed
from workers.engine.observer import Observer
from workers.engine.rig import Rig
from workers.engine.ssh import login


@pytest.mark.parametrize("address", ["198.18.99.7", "2001:db8::7", "gateway.lab.invalid", "gateway"])
def test_the_engines_messages_lose_a_login_that_no_device_has_any_more(address):
    former = login.SshServer(
        Login(address=address, port=2222, user="alice", host_key=public_key(1)), "the router"
    )
    said = [
        former._explain_no_connection(OSError(f"Connect call failed {('198.18.99.7', 2222)}")),
        former._explain_refused_key(ssh_key()),
        former._explain_refused_password(),
        former._explain_changed_key(public_key(2)),
        f"host_key: {public_key(1)}",
    ]

    shown = without_access("\n".join(said), [])

    hidden = [address, "198.18", "2222", "alice", "AAAA", "SHA256", fingerprint(public_key(2))[7:]]
    assert [each for each in hidden if each in shown] == []
    assert "Cannot reach the router at [address]:" in shown


def test_names_go_wherever_they_stand_unless_they_are_plain_words():
    said = "The client cannot resolve GW.lab.invalid, says lab-user. Sent 19.1 Mbit/s with iperf 3.12."
    assert without_access(said, ["client", "gw.lab.invalid", "lab-user", "lab-u", ""]) == (
        "The client cannot resolve [name], says [name]. Sent 19.1 Mbit/s with iperf 3.12."
    )


@pytest.mark.parametrize(
    "said",
    [
        "Downloading https://lab:hunter2@feed.invalid/base/Packages.gz",
        "fetch https://hunter2@feed.invalid/packages.adb",
        "Failed to download http://lab:a/b@c?hunter2'@[2001:db8::1]:8080/base",
        "option http_proxy http://lab:hunter2@feed.invalid:3128/",
        "wget: bad address 'lab:hunter2@feed.invalid'",
        "Downloading https://feed.invalid/base?token=hunter2/Packages.gz",
    ],
)
def test_no_log_entry_holds_a_urls_password(said):
    entry = LogEntry(kind="error", text=said, output=said)
    assert "hunter2" not in entry.model_dump_json()
    assert LogEntry(kind="error", text=entry.text).text == entry.text


def test_text_without_a_password_stays_as_it_is():
    said = '4: gre0@NONE: <NOARP> {"url":"https://feed.invalid","by":"a@feed.invalid"} root@router:~ Why?'
    assert LogEntry(kind="note", text=said).text == said


def test_a_results_message_names_no_login_of_its_testbed():
    router = Router(address="gw.lab.invalid", user="lab-user", jump={"address": "jump.lab.invalid"})
    rig = Rig(testbeds.Testbed(router=router), {}, Observer())
    said = StepFailed(f"It said: lab-user on gw.lab.invalid, from jump.lab.invalid with {public_key(1)}")
    assert rig.public(said) == "It said: [name] on [name], from [name] with [key]"
