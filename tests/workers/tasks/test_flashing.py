"""Jobs with images, run by a real worker on a router whose sysupgrade is the stand-in's."""

import signal

import pytest
from allauth.account.models import EmailAddress

from backend.common.installation import paths
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services import images
from backend.inventory.services.devices import release_device
from backend.jobs.analysis.export import job_report
from backend.jobs.firmware import compatibility, pins
from backend.jobs.models import Backup, Flash, Job
from backend.jobs.services import cancel_job, queue_comparison, queue_job
from backend.notifications.outbox import deliver_due
from tests.support.celery import Celery, register, swept_until
from tests.support.engine import short_plan
from tests.support.flashing import FIRST_REVISION, FlashableRouter
from tests.support.images import keep_image
from tests.support.mail import sent_mail
from tests.support.records import make_user
from tests.support.services import wait_for
from tests.workers.engine.install.feeds import running_feed

pytestmark = pytest.mark.slow
PLAN = short_plan(traffic="ping")


@pytest.fixture
def router(hosts):
    return FlashableRouter(hosts)


@pytest.fixture
def testbed(hosts, router):
    testbed = register(hosts)
    testbed.router.is_flashable = True
    testbed.router.save()
    return testbed


@pytest.fixture
def timeout_s():
    return 120


@pytest.fixture
def feed(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with running_feed() as feed:
        yield feed


@pytest.fixture
def celery(testbed, timeout_s, feed):
    with Celery(
        TUNNELBENCH_LEASE_S="8",
        TUNNELBENCH_FLASH_TIMEOUT_S=str(timeout_s),
        TUNNELBENCH_DOWNLOAD_URL=feed.address.removesuffix("/base"),
    ) as celery:
        celery.start("jobs")
        yield celery


@pytest.fixture
def operator(transactional_db, settings):
    settings.EMAIL_BACKEND = "backend.notifications.mail.FolderBackend"
    user = make_user(is_operator=True)
    EmailAddress.objects.create(user=user, email=f"{user.username}@example.org", verified=True, primary=True)
    return user


def mail_to(user):
    deliver_due()
    return [mail.subject for mail in sent_mail(paths.home()) if mail.to.startswith(f"{user.username}@")]


def ended(work):
    swept_until(lambda: work.refresh_from_db() or not work.is_open, f"{work} to end")
    return work


def measured_on(job):
    assert ended(job).state == "finished", job.message
    [result] = job_report(job).results
    return result.firmware.revision, result.firmware.image_sha256


def in_mid_flash(testbed, router, image):
    job = queue_job(testbed, PLAN, None, image=image)
    wait_for(lambda: router.flashes, "the flash")
    assert compatibility.has_unfinished_flash(testbed.router)
    return job


def test_a_against_b_restores_each_builds_configuration_and_returns_to_pinned(
    celery, testbed, router, operator
):
    pinned, patched = keep_image("r1-aaaa"), keep_image("r2-bbbb")
    pins.pin(testbed.router, pinned, operator)
    router.at_boot('. /etc/openwrt_release; echo "# $DISTRIB_REVISION" >>/etc/config/system')
    first, second = queue_comparison(testbed, PLAN, operator, pinned, patched, rounds=1)
    plain = queue_job(testbed, PLAN, operator)
    assert measured_on(first) == measured_on(plain) == ("r1-aaaa", pinned.sha256)
    assert measured_on(second) == ("r2-bbbb", patched.sha256)
    assert router.host.run("grep '^# r' /etc/config/system").split()[1::2] == ["r1-aaaa"] * 2
    assert [each.revision for each in Backup.objects.all()] == ["r2-bbbb", "r1-aaaa", FIRST_REVISION]
    assert all(bytes(each.encrypted_archive).startswith(b"gAAAA") for each in Backup.objects.all())

    assert measured_on(queue_job(testbed, PLAN, None, image=pinned)) == ("r1-aaaa", pinned.sha256)
    assert router.flashes == 3


def test_a_worker_killed_in_mid_flash_causes_no_second_flash(celery, testbed, router):
    image = keep_image("r2-bbbb")
    with router.held_up():
        job = in_mid_flash(testbed, router, image)
        celery.stop("jobs", signal.SIGKILL)
        celery.start("jobs")
        swept_until(Errand.objects.filter(kind="settle", state="running").exists, "the next worker")
        assert testbed.router.errands.get(kind="clean").state == "queued"
    assert measured_on(job) == ("r2-bbbb", image.sha256)
    assert (router.flashes, job.lost_attempts, Flash.objects.get().state) == (1, 1, "booted")


def test_images_that_must_not_run_fail_their_jobs_for_good(celery, testbed, router):
    damaged = keep_image("r2-damaged")
    images.path_of(damaged).write_bytes(b"rot")
    cases = [
        (damaged, "refused", "SHA-256"),
        (keep_image("r3-board", board="other,board"), "refused", "other,board"),
        (keep_image("r4-compat", compat_version="2.0"), "compat-version", "by hand"),
        (keep_image("r5-old", behaviour="old-image"), "old-image", FIRST_REVISION),
    ]
    for image, failure, words in cases:
        job = ended(queue_job(testbed, PLAN, None, image=image))
        assert (job.state, job.flash_failure, job.attempt) == ("failed", failure, 1), job.message
        assert words in job.message
        assert not job.job_results.exists()
    assert (router.flashes, router.revision, Flash.objects.get().state) == (1, FIRST_REVISION, "old-image")
    assert not Device.objects.exclude(state="ready").exists()
    damaged.refresh_from_db()
    assert not damaged.is_kept

    router.host.run("mv /usr/bin/sha256sum /run; printf '#!/bin/sh\\necho 0\\n' >/usr/bin/sha256sum")
    router.host.run("chmod +x /usr/bin/sha256sum")
    disturbed = ended(queue_job(testbed, PLAN, None, image=keep_image("r6-good")))
    assert (disturbed.state, disturbed.flash_failure) == ("failed", "")
    assert "damaged on its way" in disturbed.message


@pytest.mark.parametrize("timeout_s", [12])
def test_a_router_that_never_returns_is_quarantined_until_released(celery, testbed, router, operator):
    lost = queue_job(testbed, PLAN, None, image=keep_image("r2-bbbb", behaviour="never-returns"))
    waiting = queue_job(testbed, PLAN, None)
    assert (ended(lost).state, lost.flash_failure) == ("failed", "never-returned")
    swept_until(Job.objects.filter(pk=waiting.pk, message__contains="quarantined").exists, "the reason")
    [subject] = wait_for(lambda: mail_to(operator), "the mail")
    assert subject.endswith("router is quarantined")

    router.reboot()
    assert ended(start_errand("probe", testbed.router)).state == "finished"
    release_device(testbed.router, operator)
    assert measured_on(waiting) == (FIRST_REVISION, None)
    assert (router.flashes, len(mail_to(operator))) == (1, 1)


def test_cancelling_waits_for_the_flash(celery, testbed, router):
    with router.held_up():
        job = in_mid_flash(testbed, router, keep_image("r2-bbbb"))
        cancel_job(job)
        for _ in range(2):
            renewed = job.leases.first().expires_at
            wait_for(job.leases.filter(expires_at__gt=renewed, released_at=None).exists, "a renewal")
    assert (ended(job).state, Flash.objects.get().state, router.revision) == (
        "cancelled",
        "booted",
        "r2-bbbb",
    )
    assert not Errand.objects.filter(kind="settle").exists()


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_stopped_workers_flash_is_settled_and_never_repeated(celery, testbed, router, is_cancelled):
    with router.held_up():
        job = in_mid_flash(testbed, router, keep_image("r2-bbbb", behaviour="old-image"))
        assert celery.stop("jobs") == 0
        if is_cancelled:
            cancel_job(job)
    celery.start("jobs")
    assert measured_on(queue_job(testbed, PLAN, None)) == (FIRST_REVISION, None)
    assert (ended(job).state, job.flash_failure) == ("cancelled" if is_cancelled else "failed", "old-image")
    assert (router.flashes, Flash.objects.get().state) == (1, "old-image")


def test_a_reboot_makes_the_image_unknown_and_missing_packages_are_asked_for(
    celery, testbed, router, operator
):
    image = keep_image("r2-bbbb")
    assert ended(pins.flash_now(testbed.router, image, operator)).state == "finished"
    router.reboot()
    assert measured_on(queue_job(testbed, PLAN, None)) == ("r2-bbbb", None)
    router.host.hide("openvpn")
    job = ended(queue_job(testbed, short_plan(tunnels="openvpn"), None, image=image))
    # Nothing serves the stand-in's feed.
    assert (router.flashes, job.state, job.flash_failure) == (2, "failed", "packages"), job.message
    assert job.log.filter(text__contains="opkg").exists()


def test_going_back_gets_the_builds_own_packages_after_its_feed_has_moved_on(
    celery, testbed, router, operator, feed
):
    def publish(version):
        feed.files.clear()
        for name in ("iperf3", "ethtool"):
            feed.add(name, version=version)

    def installed():
        return set(router.host.run("opkg list-installed | grep -E 'iperf3|ethtool' || true").splitlines())

    router.host.run(f"echo src/gz base {feed.address} >/etc/opkg/distfeeds.conf")
    # Each program works only while its package is installed.
    for name in ("iperf3", "ethtool"):
        router.host.run(f"cp $(command -v {name}) /run/real-{name}")
        router.write(
            f"/run/{name}", f'#!/bin/sh\n[ -e /usr/share/lab-{name} ] && exec /usr/lib/real/{name} "$@"\n'
        )
        router.host.run(f"""
            mkdir -p /usr/lib/real; mv /run/real-{name} /usr/lib/real/{name}; echo /usr/lib/real >>/etc/lab/first-files
            chmod +x /run/{name}; mount --bind /run/{name} $(command -v {name})
        """)
    old, new = keep_image("r1-aaaa"), keep_image("r2-bbbb")
    plan = short_plan(tunnels="none", topology="endpoint")
    for image, version in [(old, "1.0-1"), (new, "2.0-1")]:
        publish(version)
        assert measured_on(queue_job(testbed, plan, None, image=image)) == (image.revision, image.sha256)
        assert installed() == {f"iperf3 - {version}"}

    feed.requests.clear()
    assert ended(pins.flash_now(testbed.router, old, operator)).state == "finished"
    assert (installed(), feed.requests) == ({"iperf3 - 1.0-1"}, [])

    # The kept index names a file that is gone.
    plan = short_plan(tunnels="none", topology="endpoint", settings={"link_gro": False})
    ended(queue_job(testbed, plan, None, image=old))
    assert (installed(), router.flashes) == ({"iperf3 - 1.0-1", "ethtool - 2.0-1"}, 3)


def test_a_failed_return_is_told_once_and_not_repeated(celery, testbed, router, operator):
    pins.pin(testbed.router, keep_image("r1-aaaa", behaviour="old-image"), operator)
    image = keep_image("r2-bbbb")
    queue_job(testbed, PLAN, None, image=image, returns_to_pinned=True)
    assert measured_on(queue_job(testbed, PLAN, None))[0] == "r2-bbbb"
    [subject] = wait_for(lambda: mail_to(operator), "the mail")
    assert "did not return to its pinned firmware" in subject
    assert (router.flashes, Errand.objects.get(kind="flash").state) == (2, "failed")
