import io
import stat
import tracemalloc
import zipfile

import pytest

from backend.bench.errors import UserError
from tests.support.records import NOON
from tests.workers.ops.backups.archives import rewritten
from workers.ops.backups import archive

FILES = {
    "secrets/encryption-keys": b"a key\n",
    f"images/{'a' * 64}": bytes(300),
    "database.sql": b"SELECT 1;",
}


def write(stream, files, *, finished=True):
    with archive.Writer(stream) as writer:
        for name, content in files.items():
            writer.add(name, io.BytesIO(content) if isinstance(content, bytes) else content)
        about = {"tunnelbench_version": "1", "postgresql_version": "15", "database_schema": "public"}
        if finished:
            writer.finish(archive.Manifest(made_at=NOON, migrations=[], files=writer.files, **about))
    return stream


def unpack(content, folder):
    folder.mkdir()
    reader = archive.Reader(io.BytesIO(content), "The file")
    reader.unpack(folder)
    found = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}
    return found | {"database.sql": reader.database().read()}


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.fixture
def good():
    return write(io.BytesIO(), FILES)


def test_it_gives_back_what_was_written(good, tmp_path):
    assert unpack(good.getvalue(), tmp_path / "out") == FILES


def test_a_backup_that_is_cut_anywhere_is_refused(good):
    for length in range(len(good.getvalue())):
        with pytest.raises(UserError, match="cut short" if length > 60 else None):
            archive.Reader(io.BytesIO(good.getvalue()[:length]), "The file")


def test_a_changed_byte_is_refused_or_changes_no_file(good, tmp_path):
    refused = 0
    for index in range(0, len(good.getvalue()), 3):
        changed = bytearray(good.getvalue())
        changed[index] ^= 0x55
        try:
            assert unpack(changed, tmp_path / str(index)) == FILES
        except UserError:
            refused += 1
    assert refused > 100


def test_a_backup_whose_writer_failed_is_refused(tmp_path):
    with pytest.raises(UserError, match="cut short"):
        unpack(write(io.BytesIO(), FILES, finished=False).getvalue(), tmp_path / "out")


@pytest.mark.parametrize("content", [b"", b"-- PostgreSQL database dump\n", b"PK\x05\x06" + bytes(18)])
def test_another_kind_of_file_is_named_as_such(content, tmp_path):
    with pytest.raises(UserError, match="is not a backup of tunnelbench"):
        unpack(content, tmp_path / "out")


@pytest.mark.parametrize(
    "name",
    [
        "../outside",
        "secrets/../../outside",
        "secrets/..",
        "usign-keys/..",
        "usign-keys/a/b",
        "images/x",
        "run/lock",
    ],
)
def test_a_path_that_has_no_place_in_a_backup_is_refused(good, name, tmp_path):
    for each in (name, f"{tmp_path}/{name}"):
        with pytest.raises(UserError, match="has no place in a backup"):
            archive.Reader(io.BytesIO(rewritten(good, {each: b"x"})), "The file")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"files": {link("secrets/link"): b"../x"}}, "is not a plain file"),
        ({"files": {"secrets/extra": b"x"}, "relisted": False}, "does not hold the files"),
        ({"files": {"database.sql": None}, "relisted": False}, "does not hold the files"),
        ({"files": {"database.sql": b"SELECT 2;"}, "relisted": False}, "does not match its checksum"),
        ({"files": {"database.sql": bytes(10**5)}, "relisted": False}, "does not have the size"),
        ({"files": {"manifest.json": b"[" * 10**5}, "relisted": False}, "manifest cannot be read"),
        ({"format_version": archive.FORMAT_VERSION + 1, "made_at": None}, "Upgrade tunnelbench"),
        ({"format_version": "1"}, "names no format version"),
        ({"made_at": None}, "manifest is incomplete"),
    ],
)
def test_each_fault_is_named(good, changes, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        unpack(rewritten(good, **changes), tmp_path / "out")


def test_a_large_database_is_never_held_in_memory(tmp_path):
    with (tmp_path / "dump").open("w+b") as dump:
        dump.truncate(40 * 2**20)
        tracemalloc.start()
        try:
            archive.Reader(write(io.BytesIO(), {"database.sql": dump}), "The file").unpack(tmp_path)
            assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
        finally:
            tracemalloc.stop()
