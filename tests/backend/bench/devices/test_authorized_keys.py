import gzip
import io
import tarfile

import pytest

from backend.bench.devices import authorized_keys
from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.errors import UserError

OLD, NEW = "ssh-rsa OLD tunnelbench", "ssh-rsa NEW tunnelbench"
ADD, SWAP = KeyChange((OLD, NEW), ()), KeyChange((NEW,), (OLD,))
OTHERS = b"# caf\xe9\r\nssh-ed25519 OTHER someone\n#ssh-rsa OLD off\nssh-rsa OLDER x\n"


def packed(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode, member.uid = 0o600, 7
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (ADD, b"ssh-rsa OLD", b"ssh-rsa OLD\nssh-rsa NEW tunnelbench\n"),
        (SWAP, b"ssh-rsa\tOLD renamed\r\nssh-rsa OLD twice\n", b"ssh-rsa NEW tunnelbench\n"),
        (SWAP, b'from="a b",no-pty ssh-rsa OLD\n', b'from="a b",no-pty ssh-rsa NEW tunnelbench\n'),
        (SWAP, b"ssh-rsa NEW mine\nssh-rsa OLD\n", b"ssh-rsa NEW mine\n"),
        (SWAP, b"", b""),
        (SWAP, b'from="a" ssh-rsa OLD\nfrom="b" ssh-rsa OLD\n', f'from="a" {NEW}\nfrom="b" {NEW}\n'.encode()),
        (
            KeyChange((OLD, NEW), ("ssh-rsa GONE",)),
            b'command="false" ssh-rsa GONE\nssh-rsa OLD\n',
            f"ssh-rsa OLD\n{NEW}\n".encode(),
        ),
    ],
)
def test_only_the_labs_lines_change(change, before, after):
    assert change.of_file(before) == after
    assert change.of_file(OTHERS + before) == OTHERS + after
    assert change.of_file(after) == after


def test_a_backup_gets_the_new_key_and_keeps_the_rest():
    files = {
        "etc/config/network": OLD.encode(),
        "etc/link": "config",
        "etc/dropbear/authorized_keys": OLD.encode(),
    }
    with tarfile.open(fileobj=io.BytesIO(SWAP.of_backup(packed(files)))) as tar:
        found = {each.name: each.linkname or tar.extractfile(each).read() for each in tar}
        assert {(each.mode, each.uid) for each in tar} == {(0o600, 7)}
    assert found == files | {"etc/dropbear/authorized_keys": f"{NEW}\n".encode()}


def test_a_backup_that_is_up_to_date_is_not_repacked():
    archive = packed({"etc/dropbear/authorized_keys": NEW.encode()})
    assert SWAP.of_backup(archive) == archive


@pytest.mark.parametrize(
    "archive",
    [b"", b"text", gzip.compress(b"text"), packed({"a": b"b"})[:-20], packed({"a": bytes(200_000)})],
    ids=["empty", "not gzip", "not tar", "cut off", "too large"],
)
def test_a_backup_that_cannot_be_read_is_not_restored(archive, monkeypatch):
    monkeypatch.setattr(authorized_keys, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(UserError, match="Flash that build by hand"):
        SWAP.of_backup(archive)
