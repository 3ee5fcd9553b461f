import json
from dataclasses import replace

import pytest

from backend.bench.openwrt.answers import NotYet, Refused
from backend.bench.openwrt.profiles import Router
from tests.support.build_server import BUILD_PATH, BuildServer, Response
from tests.support.upstream import IMAGE, PORTAL, X86
from workers.upstream.asu import Asu

PACKAGES = ["kmod-wireguard", "iperf3", "iperf3"]


@pytest.fixture
def step(downloads, server, to):
    downloads.publish("SNAPSHOT", "r1-aaaaaaa", b"image", packages={"iperf3": "3.21"})
    offer = server.find("SNAPSHOT", replace(X86, rootfs_type="ext4", efi=True))
    return lambda request_hash=None: Asu(downloads.url).build(offer, PACKAGES, request_hash, to)


def test_a_build_is_queued_and_then_fetched(step, to):
    pending = step()
    assert (str(pending), to.exists()) == ("queued", False)
    fetched = step(pending.request_hash)
    assert to.read_bytes() == b"image"
    assert fetched.file_name.endswith("ext4-combined-efi.img.gz")
    assert (fetched.source, fetched.revision, fetched.signed_by) == ("asu", "r1-aaaaaaa", "")
    assert fetched.packages["iperf3"] == "3.21"


def test_the_request_names_the_revision_and_keeps_the_default_packages(downloads, step):
    step()
    [request] = downloads.build_requests
    assert (request["version_code"], request["packages"]) == ("r1-aaaaaaa", ["iperf3", "kmod-wireguard"])
    assert "diff_packages" not in request


def test_a_waiting_build_is_asked_about_once_in_a_step(downloads, step):
    downloads.fail_builds("queued")
    pending = step("a1")
    assert (pending.request_hash, str(pending)) == ("a1", "queued, behind 7 others")
    assert (downloads.requests[f"{BUILD_PATH}/a1"], downloads.requests[BUILD_PATH]) == (1, 0)


def test_a_cached_build_comes_at_once(step):
    step()
    assert step().path.read_bytes() == b"image"


def test_a_forgotten_build_is_submitted_again(downloads, step):
    assert step("expired").request_hash != "expired"
    assert len(downloads.build_requests) == 1


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("bad-profile", Refused, "Unsupported profile: generic"),
        ("new-version", NotYet, "Unsupported version"),
        ("expired", NotYet, "HTTP 404"),
        ("bad-schema", Refused, "packages.*String should match"),
        (
            "missing-package",
            Refused,
            r"failed: Impossible package selection \| Unknown package 'kmod-fou'\.$",
        ),
        ("feed-down", NotYet, "Failed to download"),
        ("apk-feed-down", NotYet, "stale/unavailable repositories"),
        ("apk-feed-half-replaced", NotYet, "package mentioned in index not found"),
        ("apk-missing-package", Refused, r"kmod-fou \(no such package\)"),
        ("too-large", Refused, "exceed device storage.*too big: 9 > 8"),
        ("no-builder", NotYet, "failed: Image not found: [^|]*$"),
        ("wrong-revision", NotYet, "incorrect version r2-bbbbbbb"),
        ("overloaded", NotYet, "too many builds waiting"),
    ],
)
@pytest.mark.parametrize("request_hash", [None, "a1"])
def test_each_failure_says_whether_it_lasts_and_why(downloads, step, fault, error, message, request_hash):
    downloads.fail_builds(fault)
    with pytest.raises(error, match=message):
        step(request_hash)


@pytest.mark.parametrize("status", [200, 202, 400, 500, 502])
def test_a_web_page_from_a_proxy_is_ordinary(downloads, step, status):
    downloads.respond(BUILD_PATH, replace(PORTAL, status=status))
    with pytest.raises(NotYet):
        step()


def test_a_snapshot_that_was_replaced_is_not_built(downloads, step):
    downloads.publish("SNAPSHOT", "r2-bbbbbbb", b"newer")
    with pytest.raises(NotYet, match="incorrect version r2-bbbbbbb"):
        step(step().request_hash)


@pytest.mark.parametrize(
    "change",
    [{"version_code": "r0-9999999"}, {"target": "x86/geode"}, {"bin_dir": "../snapshots"}],
)
def test_another_build_than_was_asked_for_is_not_fetched(downloads, step, change):
    request_hash = step().request_hash
    downloads.alter(request_hash, lambda body: json.dumps(json.loads(body) | change).encode())
    with pytest.raises(NotYet):
        step(request_hash)
    assert not downloads.requests_for(".img.gz")


def test_a_profile_that_the_server_takes_for_another_is_refused(downloads, server, to):
    profiles = {"acme_lite": ["acme,lite"], "acme_lr": ["acme,lr", "acme,lite"]}
    downloads.publish("24.10.1", "r1-aaaaaaa", b"image", target="ath79/generic", profiles=profiles)
    offer = server.find("24.10.1", Router("ath79/generic", "acme,lite", "squashfs"))
    pending = Asu(downloads.url).build(offer, PACKAGES, None, to)
    with pytest.raises(Refused, match=r"acme_lr when it is asked for acme_lite\. .* official images"):
        Asu(downloads.url).build(offer, PACKAGES, pending.request_hash, to)
    assert not to.exists()


def test_a_bad_hash_is_refused(downloads, step, to):
    downloads.corrupt_images()
    with pytest.raises(Refused, match="has the SHA-256"):
        step(step().request_hash)
    assert not list(to.parent.iterdir())


def test_the_store_may_redirect(downloads, step):
    with BuildServer() as store:
        store.files[f"/bucket/a{IMAGE}"] = b"image"
        downloads.respond(".img.gz", Response(302, headers={"Location": f"{store.url}/bucket/a{IMAGE}"}))
        assert step(step().request_hash).path.read_bytes() == b"image"
