"""`measure` and `testbed` on a router with Dropbear, a stand-in package manager, no iperf and no way to its feed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from backend.bench.results.reports import Report
from tests.support.engine import public_key, ssh_key
from tests.support.hosts import running_hosts
from tests.workers.engine.install.feeds import running_feed
from tests.workers.engine.install.routers import Router
from tests.workers.standalone.test_measure import ENVIRONMENT, MEASURE
from tests.workers.standalone.test_testbed import write

pytestmark = pytest.mark.slow

ARGUMENTS = ("plan.yaml", "--testbed", "testbed.yaml", "--json")
PLAN = {"topology": "endpoint", "tunnels": "none", "repeats": 1, "duration_s": 1, "warmup_s": 0}
UPLOAD = {"traffic": [{"kind": "tcp", "direction": "upload"}, "ping"]}


@pytest.fixture
def router(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ssh_key().write_private_key("key")
    write_plan()
    with running_hosts(tmp_path, public_key(), 50_000_000) as hosts, running_feed() as feed:
        feed.add("iperf3", files={"usr/bin/iperf3": Path(shutil.which("iperf3")).read_bytes()})
        router = Router(hosts, getattr(request, "param", "opkg"), feed)
        router.host.run("rm /usr/bin/iperf /usr/bin/iperf3")
        testbed = hosts.testbed.model_dump(mode="json", exclude_none=True) | {"key_file": "key"}
        Path("testbed.yaml").write_text(yaml.safe_dump(testbed))
        yield router


def write_plan(**changes):
    Path("plan.yaml").write_text(yaml.safe_dump(PLAN | UPLOAD | changes))


def measure(*flags, typed=None):
    """In a terminal, if anything is typed. Otherwise a pipe says yes, which must count for nothing."""
    keyboard, stdin = os.openpty() if typed else os.pipe()[::-1]
    with os.fdopen(keyboard, "w") as keys, os.fdopen(stdin) as answers:
        print(typed or "y\n", end="", file=keys, flush=True)
        command = [*MEASURE, *ARGUMENTS, *flags]
        return subprocess.run(command, env=ENVIRONMENT, stdin=answers, capture_output=True, text=True)


def statuses(finished):
    assert finished.returncode == 0, finished.stderr
    return [each.status for each in Report.model_validate_json(finished.stdout).results]


@pytest.mark.parametrize("router", ["opkg", "apk"], indirect=True)
def test_a_yes_installs_through_this_computer_and_then_measures(router):
    state = router.host.state()

    finished = measure(typed="y\n")

    assert statuses(finished) == ["ok", "ok"]
    question = finished.stderr.partition("[y/N]")[0]
    assert "needs these packages on the router: iperf3\n" in question
    assert "writes to its flash, and is not undone" in question
    assert router.feeds[0] in question
    assert (router.installed(), router.host.state()) == ({"iperf3"}, state)


def test_the_answer_is_no_unless_it_is_yes(router):
    written = router.written()

    assert statuses(measure(typed="\n")) == ["unsupported", "ok"]
    assert (router.written(), router.feed.requests) == (written, [])


def test_with_no_terminal_it_names_the_flag_and_goes_on(router):
    finished = measure()

    assert statuses(finished) == ["unsupported", "ok"]
    assert "on the router: iperf3\nTo install them, add --install." in finished.stderr
    assert (router.installed(), router.feed.requests) == (set(), [])


def test_the_flag_installs_what_the_feeds_have_and_relays_only_if_it_must(router):
    router.host.run("rm /usr/sbin/openvpn")
    router.serve_feed_itself()
    write_plan(tunnels=["none", "openvpn"])

    finished = measure("--install")

    assert statuses(finished) == ["ok", "ok", "unsupported", "unsupported"]
    assert "no feed of the router has them: openvpn-openssl" in finished.stderr
    assert (router.installed(), router.feed.requests) == ({"iperf3"}, [])


def test_an_install_that_fails_ends_the_command_before_it_measures(router):
    router.feed.files.clear()

    finished = measure("--install")

    assert (finished.returncode, finished.stdout) == (1, "")
    assert f"could not fetch {router.feed.address}/Packages.gz" in finished.stderr


def test_blowfish_is_unsupported_until_its_provider_is_installed(router):
    (provider,) = Path("/usr/lib").glob("*/ossl-modules/legacy.so")
    router.feed.add("libopenssl-legacy", files={str(provider)[1:]: provider.read_bytes()})
    router.host.run(f"rm {provider}; sed -i \"s/RELEASE=.*/RELEASE='23.05.5'/\" /etc/openwrt_release")
    write_plan(tunnels=["none", {"tunnel": "openvpn", "options": {"cipher": "bf-cbc"}}], traffic="ping")

    before = measure()
    after = measure("--install")

    assert (statuses(before), statuses(after)) == (["ok", "unsupported"], ["ok", "ok"])
    assert "opkg install libopenssl-legacy" in before.stdout


def test_writing_a_testbed_offers_what_the_suggested_plan_lacks(router):
    named = ["--force", f"--router={router.host.address}"]

    listed = write(*named, trust=[router.host])
    assert (listed.exit_code, router.installed()) == (0, set())
    assert re.search(r"The plan loopback needs these packages on the router: .*iperf3", listed.output)

    installed = write(*named, "--install", trust=[router.host])
    assert (installed.exit_code, router.installed()) == (0, {"iperf3"}), installed.output
