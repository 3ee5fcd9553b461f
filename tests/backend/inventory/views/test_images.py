import hashlib

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from backend.accounts.tokens import issue_token
from backend.inventory.models import Errand, Image
from backend.inventory.services import images
from backend.jobs.models import Flash, Job
from tests.support.images import keep_bytes, with_metadata

pytestmark = pytest.mark.usefixtures("fresh_site")

BUILD = {"dist": "OpenWrt", "version": "SNAPSHOT", "revision": "r9-abc", "target": "ath79/generic"}
TYPED = {"version": "24.10.1", "revision": "r1", "target": "x86/64"}


def upload(client, content, **fields):
    return client.post(
        reverse("image_add"), {"file": SimpleUploadedFile("x.bin", content), **fields}, follow=True
    )


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "boards",
    [
        {"supported_devices": ["a,one"]},
        {
            "compat_version": "1.1",
            "supported_devices": ["mismatch " * 40],
            "new_supported_devices": ["a,one"],
        },
    ],
)
def test_an_upload_is_described_by_its_own_metadata(operator, boards, signed):
    content = with_metadata(b"x" * 3_000_000, {"version": BUILD, **boards}, signed=signed)
    sha256 = hashlib.sha256(content).hexdigest()
    assert (
        "Kept SNAPSHOT r9-abc" in upload(operator, content, sha256=f" {sha256.upper()}  x.bin", **TYPED).text
    )
    image = Image.objects.get()
    assert (image.target, image.board_names) == ("ath79/generic", ["a,one"])
    assert image.compat_version == boards.get("compat_version", "1.0")
    assert images.path_of(image).read_bytes() == content


@pytest.mark.parametrize(
    ("content", "fields", "words"),
    [
        (b"plain", {}, "does not give its version, revision, target"),
        (with_metadata(b"x", ["odd"]), {}, "does not give"),
        (with_metadata(b"x", {"version": BUILD})[:-3], {}, "does not give"),
        (b"plain", TYPED | {"sha256": "0" * 64}, "not the expected one"),
        (b"plain", TYPED | {"target": "sunxi/cortexa7"}, "names no board"),
        (b"", TYPED, "empty"),
        (bytes(images.MB + 1), TYPED, "larger than 1 MB"),
    ],
    ids=["no metadata", "odd metadata", "cut off", "other hash", "no board", "empty", "too large"],
)
def test_a_bad_upload_says_why_and_keeps_nothing(operator, settings, content, fields, words):
    settings.IMAGE_BUDGET_MB = 1
    assert words in upload(operator, content, **fields).text
    assert not Image.objects.exists()
    assert not list(images.incoming_folder().iterdir())


def test_only_an_operator_uploads_and_only_from_the_form(lab, member):
    without_token = Client(enforce_csrf_checks=True)
    without_token.force_login(lab.operator)
    assert [upload(client, b"x", **TYPED).status_code for client in (member, without_token)] == [403, 403]


def test_a_mistyped_revision_is_corrected_by_deleting_and_uploading_again(operator):
    upload(operator, b"x", **TYPED)
    operator.post(reverse("image_delete", args=[Image.objects.get().pk]))
    assert "No images yet" in operator.get(reverse("images")).text
    assert "Kept 24.10.1 r2" in upload(operator, b"x", **TYPED | {"revision": "r2"}).text


def test_an_operator_allows_pins_and_flashes(lab, operator):
    image = keep_bytes(b"a", note="<b>patch")

    def act(name, device=lab.router):
        return operator.post(
            reverse(f"device_{name}", args=[device.pk]), {"image": image.pk}, follow=True
        ).text

    assert "only routers are flashed" in act("allow_flashing", lab.server)
    assert "not marked as flashable" in act("flash")
    act("allow_flashing")
    assert "Pinned to <strong>24.10.1 r1 (&lt;b&gt;patch)" in act("pin")
    act("flash")
    errand = Errand.objects.get(kind="flash")
    assert errand.request == {"image": image.pk}
    Flash.objects.create(device=lab.router, image=image, errand=errand)
    assert "Do not cut its power" in act("unpin")
    assert images.protected() == {image.pk: "being flashed"}


def test_a_member_queues_a_against_b(lab, member, operator):
    first, second = keep_bytes(b"a"), keep_bytes(b"b", revision="r2")
    url = reverse("firmware_comparison_add")
    assert "No router may be flashed" in member.get(url).text
    operator.post(reverse("device_allow_flashing", args=[lab.router.pk]))
    form = {"testbed": lab.testbed.pk, "plan": lab.plan.pk, "first": first.pk, "rounds": 2}
    unfit = keep_bytes(b"c", board_names=["other"])
    assert "two different images" in member.post(url, form | {"second": first.pk}).text
    assert "is for the board other" in member.post(url, form | {"second": unfit.pk}).text
    page = member.post(url, form | {"second": second.pk}, follow=True).text
    jobs = list(Job.objects.filter(returns_to_pinned=True).order_by("id"))
    assert [job.image for job in jobs] == [first, second, first, second]
    link = f"{reverse('compare_jobs')}?baseline={jobs[0].pk}&amp;job={jobs[1].pk}"
    assert link in page
    assert link in member.get(reverse("job", args=[jobs[1].pk])).text
    assert member.get(link.replace("&amp;", "&")).status_code == 200


def test_the_api_lists_images_and_queues_a_job_with_one(lab, operator):
    image = keep_bytes(b"a")
    api = Client(headers={"Authorization": f"Bearer {issue_token(lab.member, 'ci')[1]}"})
    assert [each["sha256"] for each in api.get("/api/v1/images").json()["items"]] == [image.sha256]

    def queue(pk):
        body = {"testbed": lab.testbed.pk, "plan": lab.plan.pk, "image": pk}
        return api.post("/api/v1/jobs", body, content_type="application/json")

    assert "not marked as flashable" in queue(image.pk).text
    operator.post(reverse("device_allow_flashing", args=[lab.router.pk]))
    assert "There is no image" in queue(2**70).text
    job = queue(image.pk).json()
    assert (job["image"]["id"], job["returns_to_pinned"], job["flash_failure"]) == (image.pk, True, None)
