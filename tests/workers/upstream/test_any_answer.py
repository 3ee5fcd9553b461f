"""Whatever a server sends, a reader gives a value or a message that can be stored and shown."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backend.bench.errors import UserError
from backend.bench.openwrt import builds, profiles, usign, versions
from backend.bench.openwrt.builds import Pending
from backend.bench.openwrt.usign import find_checksum
from backend.regressions.models import Channel
from tests.support.build_server import BUILD_PATH, BuildServer, Response
from tests.support.upstream import ASU_FAULTS, IMAGE, X86
from workers.upstream.asu import Asu

ODD_TEXT = st.sampled_from(["", "..", "/", "\0", "\ud800", "a\nb", "9" * 5000, "²", "generic", "x86/64"])
ODD_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | ODD_TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ODD_TEXT, inner, max_size=2),
    max_leaves=3,
)
LOCAL = BuildServer()
FOLDER = LOCAL.publish("24.10.1", "r1-aaaaaaa", b"image", filesystem="squashfs").folder
REQUEST = json.dumps({"version": "24.10.1", "target": "x86/64", "profile": "generic"}).encode()
WAITING, FINISHED = (LOCAL.answer("POST", BUILD_PATH, REQUEST).body for _ in range(2))


def with_one_change(draw, value):
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 7)) == 7:
        return draw(ODD_VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = with_one_change(draw, value[key])
    return value


@st.composite
def damaged(draw, data):
    if data.startswith(b"{") and draw(st.integers(0, 3)) < 3:
        return json.dumps(with_one_change(draw, json.loads(data))).encode()
    start, end = sorted(draw(st.integers(0, len(data))) for _ in range(2))
    return data[:start] + draw(st.binary(max_size=8)) + data[end:]


def choose(data):
    build = profiles.TargetBuild.read(data)
    profile = build.profiles[profiles.choose_profile(build, X86)]
    return profile.title + profiles.choose_image(profile.images, build.target, X86).name + build.version_code


def channels(data):
    listed = [
        each for name in Channel.values for each in versions.versions_in(name, versions.Listing.read(data))
    ]
    return " ".join(map(versions.directory_of, listed))


READERS = {
    "versions": (LOCAL.files["/.versions.json"], channels),
    "profiles": (LOCAL.files[f"{FOLDER}/profiles.json"], choose),
    "overview": (
        LOCAL.files["/releases/24.10.1/.overview.json"]
        .replace(b"generic", b"acme_one")
        .replace(b"x86", b"a"),
        lambda data: profiles.moved_to(profiles.Overview.read(data), profiles.Router("a/b", "acme,one")),
    ),
    "checksums": (LOCAL.files[f"{FOLDER}/sha256sums"], lambda data: find_checksum(data, "profiles.json")),
    "signature": (LOCAL.sign(b"sums"), lambda data: usign.verify(b"sums", data, [LOCAL.key])),
    "waiting": (WAITING, builds.Pending.read),
    "finished": (FINISHED, builds.Finished.read),
    "422": (ASU_FAULTS["bad-schema"].body, lambda data: builds.error_for(422, data)),
    "500": (ASU_FAULTS["too-large"].body, lambda data: builds.error_for(500, data)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
@settings(max_examples=80)
@given(data=st.data())
def test_no_damage_crashes_a_reader(name, data):
    good, read = READERS[name]
    try:
        outcome = read(data.draw(damaged(good)))
    except UserError as error:
        outcome = error
    assert b"\0" not in str(outcome).encode()
    assert len(str(outcome)) < 2000


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_answer_yields_another_image_or_leaves_a_file(downloads, server, to, data):
    downloads.mend()
    downloads.publish("24.10.1", "r1-aaaaaaa", b"image", filesystem="squashfs")
    to.unlink(missing_ok=True)
    good = {
        each: LOCAL.files[f"{FOLDER}/{each}"] for each in ("profiles.json", "sha256sums", "sha256sums.sig")
    }
    ending, body = data.draw(st.sampled_from([*good.items(), (IMAGE, b"image"), (BUILD_PATH, FINISHED)]))
    status = data.draw(st.sampled_from([200, 200, 200, 202, 204, 302, 400, 404, 500, 529]))
    downloads.respond(ending, Response(status, data.draw(damaged(body))))
    try:
        offer = server.find("24.10.1", X86)
        outcome = (
            Asu(downloads.url).build(offer, [], None, to) if ending == BUILD_PATH else server.fetch(offer, to)
        )
    except UserError:
        outcome = None
    expected = [] if outcome is None or isinstance(outcome, Pending) else [b"image"]
    assert [each.read_bytes() for each in to.parent.iterdir()] == expected
