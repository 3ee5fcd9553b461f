import gzip
import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from backend.bench.openwrt.answers import AmbiguousProfile, NotYet, Refused
from backend.bench.openwrt.profiles import Router
from tests.support.build_server import BuildServer, Response
from tests.support.upstream import IMAGE, PORTAL, X86, Unframed
from workers.upstream import http
from workers.upstream.asu import Asu
from workers.upstream.downloads import ATTEMPTS, DownloadServer

RELEASE = "24.10.1", "r100-aaaaaaa", b"the release"
ACME = Router("ath79/generic", "acme,one", "squashfs")
ACME_PROFILE = {"acme_one": ["acme,one"]}


def fails(error, message, server, to, version="24.10.1", allow_unsigned=False):
    with pytest.raises(error, match=message):
        server.fetch(server.find(version, X86), to, allow_unsigned)
    assert not list(to.parent.iterdir())


def test_a_snapshots_checksums_may_list_the_modules_of_every_older_kernel(downloads, server, to):
    folder = downloads.publish("SNAPSHOT", "r1-aaaaaaa", b"old").folder
    line = f"{'a' * 64} *kmods/6.12.1-1-{'b' * 32}/kmod-dummy-6.12.1-r1.apk\n".encode()
    downloads.files[f"{folder}/sha256sums"] += line * (http.MAX_DOCUMENT_BYTES // len(line) + 1)
    downloads.publish("SNAPSHOT", "r2-bbbbbbb", b"new")
    assert len(downloads.files[f"{folder}/sha256sums"]) > http.MAX_DOCUMENT_BYTES
    assert server.fetch(server.find("SNAPSHOT", X86), to).path.read_bytes() == b"new"


def test_making_clients_contacts_nobody(downloads, server):
    Asu(downloads.url)
    assert server.versions("main-snapshot") == ["SNAPSHOT"]
    assert not downloads.requests


def test_channels_follow_what_is_listed(downloads, server):
    assert server.versions("stable") == []
    for version in ("23.05.6", "24.10.0", "24.10.1", "25.12.0-rc1"):
        downloads.announce(version)
    found = [server.versions(channel) for channel in ("old-stable", "stable", "candidate")]
    assert found == [["23.05.6"], ["24.10.1"], ["25.12.0-rc1"]]


@pytest.mark.parametrize("version", ["24.10.1", "24.10.0-rc1", "24.10-SNAPSHOT", "SNAPSHOT"])
def test_an_image_arrives_verified_and_described(downloads, server, to, version):
    downloads.publish(version, "r1-aaaaaaa", b"image", target=ACME.target, profiles=ACME_PROFILE)
    fetched = server.fetch(server.find(version, ACME), to)
    assert list(to.parent.iterdir()) == [fetched.path]
    assert to.read_bytes() == b"image"
    assert (fetched.sha256, fetched.size_bytes) == (hashlib.sha256(b"image").hexdigest(), 5)
    assert (fetched.version, fetched.revision) == (version, "r1-aaaaaaa")
    assert (fetched.profile, fetched.board_names) == ("acme_one", ("acme,one",))
    assert fetched.signed_by == downloads.key.id


class TestFinding:
    def test_a_version_may_be_listed_before_its_target_is_built(self, downloads, server):
        downloads.publish(*RELEASE, target="x86/generic")
        for router in (X86, replace(X86, profile="generic"), ACME):
            with pytest.raises(NotYet, match=f"not been built for {router.target} yet"):
                server.find("24.10.1", router)

    def test_a_renamed_target_is_followed(self, downloads, server):
        downloads.publish(*RELEASE, target="ath79/generic", profiles=ACME_PROFILE)
        assert server.find("24.10.1", replace(ACME, target="ar71xx/generic")).target == "ath79/generic"
        assert not downloads.requests_for(".overview.json")

    def test_a_board_that_moved_is_found_in_the_overview(self, downloads, server):
        downloads.publish(*RELEASE, target="ath79/generic", profiles={"acme_two": ["acme,two"]})
        with pytest.raises(Refused, match="no profile in ath79/generic for the board acme,one"):
            server.find("24.10.1", ACME)
        downloads.publish(*RELEASE, target="ath79/tiny", profiles=ACME_PROFILE)
        assert server.find("24.10.1", ACME).target == "ath79/tiny"

    def test_an_ambiguous_profile_waits_for_a_choice(self, downloads, server):
        downloads.publish(*RELEASE, target=ACME.target, profiles={"a": ["acme,one"], "b": ["acme,one"]})
        with pytest.raises(AmbiguousProfile):
            server.find("24.10.1", ACME)
        assert server.find("24.10.1", replace(ACME, profile="b")).profile == "b"

    def test_another_versions_file_is_not_taken_for_this_one(self, downloads, server, to):
        downloads.publish(*RELEASE)
        downloads.alter("profiles.json", lambda data: data.replace(b'"24.10.1"', b'"24.10.0"'))
        fails(NotYet, "describes 24.10.0", server, to)


class TestVerifying:
    def test_a_bad_hash_is_refused(self, downloads, server, to):
        downloads.publish(*RELEASE)
        downloads.corrupt_images()
        fails(Refused, "has the SHA-256", server, to, allow_unsigned=True)

    @pytest.mark.parametrize("version", ["24.10.1", "SNAPSHOT"])
    def test_a_bad_signature_is_always_refused(self, downloads, server, to, version):
        downloads.publish(version, *RELEASE[1:])
        downloads.forge_signatures()
        fails(Refused, "did not sign this file", server, to, version, allow_unsigned=True)
        assert not downloads.requests_for(IMAGE)

    def test_an_empty_signature_is_not_a_missing_one(self, downloads, server, to):
        downloads.publish(*RELEASE)
        downloads.respond(".sig", Response(200))
        fails(Refused, "is damaged", server, to, allow_unsigned=True)

    def test_an_unknown_key_is_refused_until_it_is_trusted(self, downloads, to, tmp_path):
        downloads.publish(*RELEASE)
        server = DownloadServer(downloads.url, tmp_path / "trusted")
        fails(Refused, f"key {downloads.key.id}, which is not trusted", server, to, allow_unsigned=True)
        BuildServer().write_key(tmp_path / "trusted")
        (tmp_path / "trusted/saved-page").write_text("<html>")
        fails(Refused, "saved-page in the folder of trusted keys is not a usign public key", server, to)
        downloads.write_key(tmp_path / "trusted")
        assert server.fetch(server.find("24.10.1", X86), to).signed_by == downloads.key.id

    def test_a_missing_signature_is_refused_unless_allowed(self, downloads, server, to):
        downloads.publish(*RELEASE, signed=False)
        fails(Refused, "has no usign signature", server, to)
        assert server.fetch(server.find("24.10.1", X86), to, allow_unsigned=True).signed_by == ""

    def test_the_signed_list_must_vouch_for_the_image(self, downloads, server, to):
        downloads.publish(*RELEASE)
        good, other = (hashlib.sha256(each).hexdigest().encode() for each in (RELEASE[2], b"other"))
        downloads.respond(IMAGE, Response(200, b"other"))
        downloads.alter("profiles.json", lambda data: data.replace(good, other))
        fails(Refused, "give different hashes", server, to)
        downloads.mend()
        downloads.alter("profiles.json", lambda data: data.replace(b"openwrt-", b"other-"))
        fails(Refused, "does not list other-", server, to)

    def test_a_failure_leaves_an_earlier_file_alone(self, downloads, server, to):
        downloads.publish(*RELEASE)
        downloads.corrupt_images()
        to.write_bytes(b"kept")
        with pytest.raises(Refused):
            server.fetch(server.find("24.10.1", X86), to)
        assert to.read_bytes() == b"kept"


class TestSnapshots:
    @pytest.mark.parametrize("version", ["SNAPSHOT", "24.10-SNAPSHOT"])
    @pytest.mark.parametrize("moment", ["sha256sums", "sha256sums.sig", IMAGE])
    def test_a_successor_arrives_under_its_own_revision(self, downloads, server, to, version, moment):
        downloads.publish(version, "r1-aaaaaaa", b"old")
        offer = server.find(version, X86)
        downloads.replace_before(moment, version, "r2-bbbbbbb", b"newer")
        fetched = server.fetch(offer, to)
        assert (fetched.revision, to.read_bytes()) == ("r2-bbbbbbb", b"newer")

    def test_a_long_upload_is_left_for_later(self, downloads, server, to):
        downloads.publish("SNAPSHOT", "r1-aaaaaaa", b"old")
        downloads.respond(IMAGE, Response(200, b"new"))
        fails(NotYet, "probably being replaced", server, to, "SNAPSHOT")
        assert downloads.requests_for(IMAGE) == ATTEMPTS


class TestNetworks:
    @pytest.mark.parametrize("file", ["profiles.json", "sha256sums", "sha256sums.sig", IMAGE])
    def test_trouble_with_any_file_is_ordinary(self, downloads, server, to, file):
        downloads.publish(*RELEASE)
        for response, message in [
            (Response(503), "HTTP 503"),
            (Response(429), "HTTP 429"),
            (PORTAL, "web page"),
        ]:
            downloads.respond(file, response, times=1)
            fails(NotYet, message, server, to, allow_unsigned=True)
        downloads.truncate(file, times=1)
        fails(NotYet, "cut off", server, to, allow_unsigned=True)
        assert server.fetch(server.find("24.10.1", X86), to).signed_by

    def test_a_short_body_with_no_length_is_ordinary(self, downloads, server, to):
        downloads.publish(*RELEASE)
        downloads.respond(IMAGE, Unframed(200, b"the"))
        fails(NotYet, "cut off, after 3 bytes", server, to)

    def test_an_outage_is_ordinary(self, downloads, server, to):
        downloads.stop()
        fails(NotYet, "Cannot reach", server, to)

    @pytest.mark.parametrize(
        ("limits", "response", "error", "message"),
        [
            ({"SILENCE_S": 0.5}, Unframed(200, b"ab", pause_s=1), NotYet, "did not answer in time"),
            ({"IMAGE_S": 0.2}, Unframed(200, b"a" * 200, pause_s=0.01), NotYet, "too long|in time"),
            ({"MAX_IMAGE_BYTES": 10}, Unframed(200, b"a" * 11), Refused, "larger than"),
            ({}, Response(200, b"a", {"Content-Length": str(10**12)}), Refused, "larger than 1000 MB"),
            ({"MAX_DOCUMENT_BYTES": 10}, PORTAL, Refused, "profiles.json is larger than"),
            ({"MAX_CHECKSUMS_BYTES": 10}, PORTAL, Refused, "sha256sums is larger than"),
        ],
    )
    def test_time_and_size_are_bounded(
        self, downloads, server, to, monkeypatch, limits, response, error, message
    ):
        downloads.publish(*RELEASE)
        downloads.respond(IMAGE, response)
        for name, value in limits.items():
            monkeypatch.setattr(http, name, value)
        fails(error, message, server, to)

    def test_a_packed_image_stays_packed(self, downloads, server, to):
        image = gzip.compress(b"disk")
        downloads.publish(*RELEASE[:2], image)
        downloads.respond(IMAGE, Response(200, image, {"Content-Encoding": "gzip"}))
        assert server.fetch(server.find("24.10.1", X86), to).path.read_bytes() == image

    def test_only_an_image_is_fetched_from_another_server(self, downloads, server, to):
        downloads.publish(*RELEASE)
        with BuildServer() as mirror:
            mirror.files["/copy"] = RELEASE[2]
            redirect = Response(302, headers={"Location": f"{mirror.url}/copy"})
            downloads.respond("profiles.json", redirect, times=1)
            fails(NotYet, "If the server has moved", server, to)
            assert not mirror.requests
            downloads.respond(IMAGE, redirect)
            assert server.fetch(server.find("24.10.1", X86), to).path.read_bytes() == RELEASE[2]

    @pytest.mark.parametrize("location", ["again" + IMAGE, "file:///image", "http://[", ""])
    def test_a_redirect_that_leads_nowhere_ends(self, downloads, server, to, location):
        downloads.publish(*RELEASE)
        downloads.respond(IMAGE, Response(302, headers={"Location": location}))
        fails(NotYet, "redirects|Cannot reach", server, to)

    def test_a_folder_that_cannot_be_written_is_named(self, downloads, server, to):
        downloads.publish(*RELEASE)
        to.touch()
        with pytest.raises(NotYet, match="cannot be written to"):
            server.fetch(server.find("24.10.1", X86), to / "image")

    @pytest.mark.parametrize("url", ["", "127.0.0.1:1", "ftp://127.0.0.1", "http://127.0.0.1:port"])
    def test_a_bad_address_names_its_setting(self, url):
        with pytest.raises(Refused, match="Set TUNNELBENCH_DOWNLOAD_URL"):
            DownloadServer(url, Path()).versions("stable")
