"""Who may be flashed, and what waits for a flash, decided from the database alone."""

import pytest
from allauth.account.models import EmailAddress
from django.utils import timezone

from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError, refusal_of
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Image
from backend.inventory.services import images
from backend.inventory.services.catalogue import store_facts
from backend.inventory.services.devices import change_device, quarantine, release_device, retire_device
from backend.jobs.firmware import compatibility, flashes, pins
from backend.jobs.leases import claim_next, end_work
from backend.jobs.models import Flash, Job
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import cancel_job, queue_job
from tests.support.images import keep_bytes, with_metadata
from tests.support.pages import make_job
from tests.support.records import make_device, make_plan, make_testbed, make_user

pytestmark = pytest.mark.django_db


def facts(revision="r1", **fields):
    firmware = {"distribution": "OpenWrt", "version": "24.10.1", "revision": revision}
    defaults = {"boot_id": "boot", "compat_version": "1.0"}
    return Facts(model={"name": "One", "board_name": "a,one"}, firmware=firmware, **defaults | fields)


@pytest.fixture
def testbed():
    testbed = make_testbed(router=make_device(is_flashable=True))
    store_facts(testbed.router, facts())
    return testbed


@pytest.fixture
def image():
    return keep_bytes(b"image")


def test_only_a_marked_router_is_flashed(testbed, image):
    router = testbed.router
    assert refusal_of(compatibility.require_may_go_to, router, image) is None
    assert "not marked" in refusal_of(compatibility.require_may_go_to, make_device(), image)
    assert "namespace" in refusal_of(
        compatibility.require_may_go_to, make_device(is_flashable=True, namespace="x"), image
    )
    make_device(port=router.port, namespace="x", site="north")
    assert compatibility.why_never_flashable(router) is None
    guest = make_device(port=router.port, namespace="x")
    assert "holds the namespace" in refusal_of(compatibility.require_may_go_to, router, image)
    guest.delete()
    make_testbed(server=router)
    with pytest.raises(UserError, match="is the server"):
        queue_job(testbed, make_plan(), None, image=image)


def test_another_address_may_be_another_machine(testbed):
    testbed.router.port += 1000
    change_device(testbed.router, ["port"], make_user())
    assert not Device.objects.get(pk=testbed.router_id).is_flashable


def test_a_wrong_board_and_a_compat_version_are_known_beforehand(testbed, image):
    router = testbed.router
    assert "b,two" in refusal_of(
        compatibility.require_may_go_to, router, keep_bytes(b"other", board_names=["b,two"])
    )
    newer = keep_bytes(with_metadata(b"newer", {"compat_version": "1.1"}), revision="r2")
    assert "compat_version" in refusal_of(compatibility.require_may_go_to, router, newer)
    flashes.store_backup(router, facts(compat_version="2.0"), None, b"archive", [])
    assert "compat_version" in refusal_of(compatibility.require_may_go_to, router, image)


def test_a_release_that_cannot_read_the_network_settings_needs_its_own_backup(testbed):
    router, old = testbed.router, keep_bytes(b"old", version="19.07.10", revision="r0")
    assert "cannot read the network settings" in refusal_of(compatibility.require_may_go_to, router, old)
    for version in ("21.02.0-rc1", "SNAPSHOT", "my-build"):
        assert (
            refusal_of(compatibility.require_may_go_to, router, keep_bytes(version.encode(), version=version))
            is None
        )
    flashes.store_backup(router, facts("r0"), old, b"archive", [])
    assert refusal_of(compatibility.require_may_go_to, router, old) is None


def test_builds_of_one_revision_keep_their_own_latest_backups(testbed, image):
    router, patched = testbed.router, keep_bytes(b"patched")
    for build, archive in [(image, b"old"), (image, b"new"), (patched, b"patched")]:
        flashes.store_backup(router, facts(), build, archive, [])
    assert [flashes.archive_of(compatibility.latest_backup(router, each)) for each in (image, patched)] == [
        b"new",
        b"patched",
    ]
    assert compatibility.latest_backup(testbed.server, image) is None


def test_a_resumed_job_never_spans_two_builds_of_one_revision(testbed, image):
    plain = make_job(testbed, results=[{}], started_at=timezone.now())
    compatibility.require_one_firmware(plain, facts())
    Flash.objects.create(device=testbed.router, image=image, state="booted", boot_id="boot")
    with pytest.raises(UserError, match="cannot span"):
        compatibility.require_one_firmware(plain, facts(boot_id="later"))
    own = make_job(testbed, results=[{}], started_at=timezone.now(), image=image)
    compatibility.require_one_firmware(own, facts())
    with pytest.raises(UserError, match="may no longer run"):
        compatibility.require_one_firmware(own, facts(boot_id="later"))


def test_nothing_touches_a_router_before_its_flash_is_settled(testbed, image):
    Device.objects.filter(pk=testbed.router_id).update(state="dirty")
    Flash.objects.create(device=testbed.router, image=image)
    start_errand("probe", testbed.router)
    queue_job(testbed, make_plan(), None)
    assert claim_next() is None
    with pytest.raises(UserError, match="in use"):
        retire_device(testbed.router)
    sweep()
    sweep()
    assert claim_next().work == Errand.objects.get(kind="settle")
    assert claim_next() is None


def test_quarantine_holds_up_no_other_testbed_and_ends_only_after_a_probe(testbed):
    queue_job(testbed, make_plan(), None)
    quarantine(testbed.router, "Gone.")
    other = queue_job(make_testbed(server=testbed.server), make_plan(), None)
    assert claim_next().work == other
    with pytest.raises(UserError, match="Probe it first"):
        release_device(testbed.router, make_user())
    store_facts(testbed.router, facts())
    release_device(testbed.router, make_user())
    assert claim_next().work.kind == "clean"


def test_the_return_comes_after_a_chain_and_before_a_plain_job(testbed, image):
    pins.pin(testbed.router, image, make_user())
    chain = [queue_job(testbed, make_plan(), None, image=image, returns_to_pinned=True) for _ in range(3)]
    queue_job(testbed, make_plan(), None)
    for job, state in zip(chain, [Job.State.FINISHED, Job.State.FAILED], strict=False):
        claimed = claim_next().work
        assert claimed == job
        end_work(claimed, state, "")
        sweep()
    assert not Errand.objects.exists()
    cancel_job(chain[2])
    assert claim_next() is None
    sweep()
    assert claim_next().work.request == pins.RETURN


def test_the_budget_evicts_the_longest_unneeded_and_nothing_that_is_protected(
    testbed, settings, monkeypatch, django_capture_on_commit_callbacks
):
    names = ["replaced", "pinned", "running", "queued", "suspect", "needed", "spare"]
    kept = {name: keep_bytes(name.encode().ljust(images.MB), note=name) for name in names}
    pins.pin(testbed.router, kept["pinned"], make_user())
    for name in ("replaced", "running"):
        Flash.objects.create(device=testbed.router, image=kept[name], state="booted")
    queue_job(testbed, make_plan(), None, image=kept["queued"])
    monkeypatch.setitem(images._protectors, "suspected", lambda: [kept["suspect"].pk])
    images.need(kept["needed"])

    def left_after(content, budget_mb):
        settings.IMAGE_BUDGET_MB = budget_mb
        with django_capture_on_commit_callbacks(execute=True):
            keep_bytes(content.ljust(images.MB), note="new")
        assert all(images.path_of(each).exists() == each.is_kept for each in Image.objects.all())
        return {each.note for each in Image.objects.filter(is_kept=True)}

    assert left_after(b"one", 6) == {"pinned", "running", "queued", "suspect", "needed", "new"}
    assert left_after(b"two", 1) == {"pinned", "running", "queued", "suspect", "new"}
    with pytest.raises(UserError, match="it is pinned"):
        images.delete(kept["pinned"], make_user())
    with pytest.raises(UserError, match="no longer kept"):
        queue_job(testbed, make_plan(), None, image=kept["spare"])


def test_an_images_feed_files_count_against_the_budget_and_go_with_it(
    image, settings, django_capture_on_commit_callbacks
):
    files = {"https://example.org/feed/a%2Bb.ipk": bytes(images.MB)}
    images.keep_feed_files(image, files)
    assert images.feed_files(image) == files
    settings.IMAGE_BUDGET_MB = 1
    with django_capture_on_commit_callbacks(execute=True):
        newer = keep_bytes(b"newer")
    assert (images.feed_files(image), images.kept_bytes()) == ({}, newer.size_bytes)


def test_a_failed_return_is_told_and_holds_up_no_job(
    testbed, image, mailoutbox, django_capture_on_commit_callbacks
):
    operator = make_user(is_operator=True)
    EmailAddress.objects.create(user=operator, email="lab@example.org", verified=True, primary=True)
    pins.pin(testbed.router, image, operator)
    cancel_job(queue_job(testbed, make_plan(), None, image=image, returns_to_pinned=True))
    plain = queue_job(testbed, make_plan(), None)
    sweep()
    with django_capture_on_commit_callbacks(execute=True):
        end_work(claim_next().work, Errand.State.FAILED, "It booted another image.")
        sweep()
    [mail] = mailoutbox
    assert "It booted another image." in mail.body
    assert claim_next().work == plain
