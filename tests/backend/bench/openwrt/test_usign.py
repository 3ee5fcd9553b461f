import pytest

from backend.bench.openwrt import usign
from backend.bench.openwrt.answers import Refused
from backend.bench.openwrt.usign import find_checksum
from tests.support.upstream import SAMPLES, needs_samples
from workers.virtual_lab.download_server import LocalDownloads

SIGNER = LocalDownloads()
KEY_FILE = usign.pack(SIGNER.key.id, SIGNER.key.material, "a key")


@needs_samples
def test_a_signature_made_by_usign_verifies_until_a_byte_changes():
    folder = SAMPLES / "usign/test-vector"
    message, signature, key = (
        (folder / name).read_bytes() for name in ("sha256sums", "sha256sums.sig", "testkey.pub")
    )
    assert usign.verify(message, signature, [usign.read_key(key)]) == "6aca5584b6b01943"
    with pytest.raises(usign.BadSignature):
        usign.verify(message + b"\n", signature, [usign.read_key(key)])


@needs_samples
def test_openwrts_keys_have_the_ids_that_they_are_named_after():
    paths = sorted((SAMPLES / "usign/keys").iterdir())
    assert [usign.read_key(path.read_bytes()).id for path in paths] == [path.name for path in paths] != []


def test_the_key_is_chosen_by_its_binary_id_and_not_by_the_comment():
    stranger = LocalDownloads()
    signature = f"untrusted comment: {SIGNER.key.id}\n".encode() + stranger.sign(b"sums").splitlines()[1]
    with pytest.raises(Refused, match=f"key {stranger.key.id}, which is not trusted"):
        usign.verify(b"sums", signature, [SIGNER.key])


def test_borrowing_a_trusted_id_does_not_help():
    impostor = usign.PublicKey(SIGNER.key.id, LocalDownloads().key.material)
    with pytest.raises(usign.BadSignature):
        usign.verify(b"sums", SIGNER.sign(b"sums"), [impostor])


@pytest.mark.parametrize(
    "data",
    [
        KEY_FILE.replace(b"\n", b"\r\n"),
        KEY_FILE.decode().encode("utf-16"),
        KEY_FILE.replace(b" ", "\u00a0".encode()),
        b" " + KEY_FILE.splitlines()[1],
    ],
)
def test_a_key_reads_the_same_however_it_was_saved(data):
    assert usign.read_key(data) == SIGNER.key


@pytest.mark.parametrize("data", [b"", KEY_FILE[:-9], SIGNER.sign(b""), b"-----BEGIN PUBLIC KEY-----\nMFkw"])
def test_other_files_are_not_keys(data):
    with pytest.raises(Refused, match="not a usign public key"):
        usign.read_key(data)


def test_a_file_with_two_hashes_has_none():
    lines = f"{'a' * 64} *kmods/one\n{'b' * 64} *two\n{'c' * 64} *two\n{'D' * 64}  three\nnoise"
    found = [find_checksum(lines.encode(), path) for path in ("kmods/one", "one", "two", "three", "t.ree")]
    assert found == ["a" * 64, None, None, "d" * 64, None]


@needs_samples
def test_every_line_of_a_real_checksum_file_is_read():
    data = (SAMPLES / "downloads/releases/17.01.0/targets/ar71xx/generic/sha256sums").read_bytes()
    for line in data.decode().splitlines():
        assert find_checksum(data, line[66:]) == line[:64]
