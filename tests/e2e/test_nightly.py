"""The demo's story: beat and the workers find, flash and judge builds.

Its first night runs on the virtual router, with a real reboot. All five nights take half an hour there, so CI
plays them on namespace hosts.
"""

import base64
import hashlib
import hmac
import re
import signal
import time
from contextlib import contextmanager
from statistics import median
from xml.etree import ElementTree

import psycopg
import pytest
import requests

from backend.bench.plans import Plan
from backend.common.installation import paths
from backend.inventory.errands import start_errand
from backend.inventory.services.keys import lab_public_key
from tests.support.celery import register
from tests.support.flashing import FlashableRouter
from tests.support.hosts import running_hosts
from tests.support.receiver import running_receiver
from tests.support.records import child_environment
from tests.support.services import Tunnelbench, running_site, wait_for
from tests.support.sites import remote_home
from workers.ops.demo import story
from workers.ops.launcher import postgres
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL
from workers.virtual_lab.download_server import LocalDownloads
from workers.virtual_lab.firmware import make_image

pytestmark = pytest.mark.slow

STORY_S = 3600
ATOM = "{http://www.w3.org/2005/Atom}"


@contextmanager
def running_demo(tmp_path, **env):
    """In a cache folder of its own, which shares only the lab's image."""
    cache, images = tmp_path / "cache", paths.cache() / "lab"
    for folder in (cache, images):
        folder.mkdir(parents=True, exist_ok=True)
    (cache / "lab").symlink_to(images)
    env["TUNNELBENCH_CACHE"] = str(cache)
    with running_site(cache / "demo", lab=True, env=env, command="demo") as site:
        yield site


def play_until(site, words, timeout_s):
    assert site.wait_for_output(f"{words}|The demo cannot go on.*", timeout_s)[0] == words


def api(site, path):
    response = requests.get(f"{site.url}/api/v1/{path}", timeout=60)
    response.raise_for_status()
    return response.json()["items"]


def rows(site, query):
    installation = Installation(site.home)
    private = postgres.url(installation.sockets.resolve())
    with psycopg.connect(private if installation.database.exists() else site.env[DATABASE_URL]) as connection:
        return connection.execute(query).fetchall()


def add_webhook(site, url):
    """As the operator does. Returns its key."""
    with requests.Session() as browser:

        def post(path, **fields):
            browser.get(site.url + path, timeout=60)
            token = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            return browser.post(site.url + path, fields | token, timeout=60).text

        post("/accounts/login/", login="operator", password=site.password)
        page = post("/regressions/webhooks/", name="Receiver", url=url)
    return base64.b64decode(re.search(r"whsec_([\w+/=]+)", page)[1])


def is_signed(call, key):
    message = f"{call.headers['webhook-id']}.{call.headers['webhook-timestamp']}.".encode() + call.body
    digest = hmac.digest(key, message, "sha256")
    return call.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


@pytest.mark.lab
def test_a_new_build_is_verified_flashed_once_and_measured(tmp_path):
    real_home, earlier_mail = tmp_path / "real", tmp_path / "cache/demo/mail/earlier.txt"
    earlier_mail.parent.mkdir(parents=True)
    earlier_mail.touch()
    a_real_installation = {
        "TUNNELBENCH_HOME": str(real_home),
        "TUNNELBENCH_DATABASE_URL": f"postgresql:///real?host={real_home}",
        "TUNNELBENCH_SITE_URL": "http://localhost",
    }
    sha256 = hashlib.sha256(story.BASELINE.image).hexdigest()

    with running_demo(tmp_path, **a_real_installation) as site:
        second = Tunnelbench(real_home, env=site.env).run("demo", "--port=0")
        play_until(site, "Night 2", timeout_s=480)
        results, processes = api(site, "results?origin=lab"), site.processes()
        flashes = rows(
            site,
            "SELECT sha256, signed_by, state, boot_id NOT IN ('', old_boot_id) "
            "FROM jobs_flash JOIN inventory_image ON image_id = inventory_image.id",
        )
        assert site.stop(signal.SIGINT) == 0
        output = site.output

    [key] = (site.home / "usign-keys").iterdir()
    assert flashes == [(sha256, key.name, "booted", True)]
    assert sorted((each["tunnel"], each["traffic"]) for each in results) == sorted(
        (case.tunnel, case.traffic.kind) for case in story.PLAN.cases
    )
    for result in results:
        assert (result["status"], result["path_verified"], result["virtual"]) == ("ok", True, True)
        assert result["firmware"]["revision"] == story.BASELINE.revision
        assert result["firmware"]["image_sha256"] == sha256

    assert f"{site.url}/jobs/1/" in output
    assert "Traceback" not in output
    assert (second.returncode, "A demo is running already" in second.stderr) == (1, True)
    assert not real_home.exists()
    assert not earlier_mail.exists()
    assert not any(each.is_running() for each in processes)


@pytest.fixture
def quick_builds(monkeypatch):
    """VXLAN, which this machine's kernel is surer to have, at rates that one second can measure."""

    def image(*names, limit_bps, packages):
        return make_image(*names, limit_bps=limit_bps and story.LIMIT_BPS, packages=packages, tunnel="vxlan")

    changes = {"tunnels": ["none", "vxlan"], "duration_s": 1}
    monkeypatch.setattr(story, "PLAN", Plan.model_validate(story.PLAN.model_dump(mode="json") | changes))
    monkeypatch.setattr(story, "LINK_SPEED_BPS", 20_000_000)
    monkeypatch.setattr(story, "LIMIT_BPS", 10_000_000)
    monkeypatch.setattr(story, "make_image", image)


@pytest.fixture
def testbed(transactional_db, quick_builds, tmp_path):
    with running_hosts(tmp_path, lab_public_key(), story.LINK_SPEED_BPS) as hosts:
        FlashableRouter(hosts)
        # These count the whole machine's work, which would pass for the cost of a build.
        hosts.router.run("cp /proc/stat /run/stat; mount --bind /run/stat /proc/stat")
        # What waits behind a segment lost in the warm-up counts for the trial, and can add a quarter to it.
        hosts.router.run(f"tc qdisc change dev eth1 root tbf rate {story.LINK_SPEED_BPS} burst 50k limit 4mb")
        yield register(hosts)


@pytest.mark.timeout(STORY_S)
def test_a_slow_build_is_confirmed_bisected_announced_once_and_fixed(testbed, tmp_path, capsys, monkeypatch):
    home, servers = remote_home(tmp_path / "home"), child_environment()
    with running_receiver() as receiver, LocalDownloads() as downloads:
        env = {
            DATABASE_URL: servers[DATABASE_URL],
            REDIS_URL: servers[REDIS_URL],
            "TUNNELBENCH_DOWNLOAD_URL": downloads.url,
            "TUNNELBENCH_USIGN_KEYS": str(downloads.write_key(home / "usign-keys").parent),
            "TUNNELBENCH_WATCH_INTERVAL_S": "2",
            "no_proxy": "127.0.0.1",
        }
        with running_site(home, env=env) as site:
            key = add_webhook(site, receiver.url)
            start_errand("probe", testbed.router)
            wait_for(lambda: testbed.router.refresh_from_db() or testbed.router.probed, "the probe")
            monkeypatch.setattr(story, "_wait_for_lab", lambda pause: testbed)
            story.play(downloads, pause=lambda: time.sleep(0.25))
            told = capsys.readouterr().err
            assert "The story is over" in told, told
            assert_told_rightly(site, receiver, key, "vxlan")


@pytest.mark.lab
@pytest.mark.long
@pytest.mark.timeout(STORY_S + 300)
def test_the_demo_plays_to_its_end(tmp_path):
    with running_receiver() as receiver, running_demo(tmp_path) as site:
        key = add_webhook(site, receiver.url)
        play_until(site, "The story is over", STORY_S)
        assert_told_rightly(site, receiver, key, "wireguard")


def assert_told_rightly(site, receiver, key, tunnel):
    wait_for(
        lambda: not rows(site, "SELECT 1 FROM notifications_delivery WHERE delivered_at IS NULL"), "mail"
    )
    regressions, results = api(site, "regressions"), api(site, "results?origin=lab&traffic=tcp")
    feed = requests.get(f"{site.url}/regressions/feed.atom", timeout=60).content
    measured_nightly = rows(
        site,
        "SELECT revision FROM regressions_run run JOIN regressions_build build ON build_id = build.id "
        "WHERE purpose = 'nightly' ORDER BY run.id",
    )

    newest = [story.BASELINE, story.UNCHANGED, story.IN_ONE_DAY[-1], story.FIX]
    assert measured_nightly == [(each.revision,) for each in newest]

    [regression] = [each for each in regressions if each["state"] != "not-reproduced"]
    assert [regression[name]["revision"] for name in ("last_before", "first_after", "fixed_in")] == [
        each.revision for each in (story.IN_ONE_DAY[0], story.CULPRIT, story.FIX)
    ]
    assert (regression["state"], regression["is_bisected"], regression["skipped"]) == ("fixed", True, [])
    confirmed = [each for each in regression["findings"] if each["is_confirmed"]]
    assert {each["tunnel"] for each in confirmed} == {tunnel}
    assert confirmed[0]["metric"] == "throughput_bps"
    limit_percent = 100 * (story.LIMIT_BPS / story.LINK_SPEED_BPS - 1)
    assert confirmed[0]["change_percent"] == pytest.approx(limit_percent, abs=7)

    baselines = [each for each in results if each["tunnel"] == "none"]
    assert story.CULPRIT.revision in {each["firmware"]["revision"] for each in baselines}
    # A busy machine can truly slow one run, so each need only be nearer to the link's rate than to the limit.
    rates = [each["throughput_bps"] for each in baselines]
    assert min(rates) > (story.LIMIT_BPS + story.LINK_SPEED_BPS) / 2
    assert median(rates) == pytest.approx(story.LINK_SPEED_BPS * 1448 / 1514, rel=0.1)

    assert [(call.json["type"], call.json["data"]["first_after"]) for call in receiver.calls] == [
        (f"regression.{event}", regression["first_after"]) for event in ("confirmed", "fixed")
    ]
    assert all(is_signed(call, key) for call in receiver.calls)
    titles = [each.text for each in ElementTree.fromstring(feed).findall(f"{ATOM}entry/{ATOM}title")][::-1]
    assert [title.partition(":")[0] for title in titles] == [
        "Regression",
        f"Fixed in SNAPSHOT {story.FIX.revision}",
    ]
    assert all(title.endswith(story.CULPRIT.revision) for title in titles)
    mails = [path.read_text() for path in sorted((site.home / "mail").iterdir())]
    assert [re.search(r"Subject: \[tunnelbench\] (.*)", each)[1] for each in mails] == titles
