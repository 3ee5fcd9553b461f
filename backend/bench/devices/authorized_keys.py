"""Changes which of the lab's keys an authorized_keys file holds, and nothing else in it."""

import gzip
import io
import tarfile
import zlib
from dataclasses import dataclass
from itertools import pairwise

from backend.bench.errors import UserError

MAX_UNPACKED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class KeyChange:
    """Each key is a line of the form `TYPE BASE64 COMMENT`. The older keys come first."""

    wanted: tuple[str, ...]
    unwanted: tuple[str, ...]

    def concerns(self, content: bytes) -> bool:
        return any(map(self._key_on, content.splitlines()))

    def of_file(self, content: bytes) -> bytes:
        """A file with none of the keys stays as it is. An added key gets the restrictions of the one in use."""
        lines = content.splitlines(keepends=True)
        keys = [self._key_on(line) for line in lines]
        model = next((key for key in (*self.wanted, *reversed(self.unwanted)) if key in keys), None)
        if model is None:
            return content
        kind, blob = _words(model)
        # A key may stand on several lines, such as one for each site's address.
        restrictions = dict.fromkeys(
            line[: line.rfind(kind, 0, line.rindex(blob))]
            for line, key in zip(lines, keys, strict=True)
            if key == model
        )
        missing = [each.encode() for each in self.wanted if each not in keys]
        added = b"".join(start + key + b"\n" for key in missing for start in restrictions)
        kept = b"".join(line for line, key in zip(lines, keys, strict=True) if key not in self.unwanted)
        return _appended(kept, added)

    def installed_in(self, content: bytes) -> bytes:
        """As `of_file`, but a file with none of the keys gets them."""
        lines = "".join(f"{each}\n" for each in self.wanted).encode()
        return self.of_file(content) if self.concerns(content) else _appended(content, lines)

    def of_backup(self, archive: bytes) -> bytes:
        """A router that booted with the keys of an old backup would lock the lab out."""
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(archive)) as file:
                unpacked = file.read(MAX_UNPACKED_BYTES + 1)
            with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as old:
                if max(len(unpacked), sum(member.size for member in old)) > MAX_UNPACKED_BYTES:
                    raise tarfile.ReadError("it is too large")
                return self._repacked(old) or archive
        except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
            raise UserError(
                f"The lab's key cannot be put into the router's configuration backup: {error}. "
                "Flash that build by hand."
            ) from None

    def _repacked(self, old: tarfile.TarFile) -> bytes | None:
        packed, has_changed = io.BytesIO(), False
        with tarfile.open(fileobj=packed, mode="w:gz", format=tarfile.GNU_FORMAT) as new:
            for member in old:
                file = old.extractfile(member) if member.isfile() else None
                content = before = file.read() if file else b""
                if member.name.endswith("/authorized_keys"):
                    content = self.of_file(before)
                has_changed |= content != before
                member.size = len(content)
                new.addfile(member, io.BytesIO(content))
        return packed.getvalue() if has_changed else None

    def _key_on(self, line: bytes) -> str | None:
        words = [] if line.lstrip().startswith(b"#") else line.split()
        pairs = list(pairwise(words))
        return next((key for key in (*self.wanted, *self.unwanted) if _words(key) in pairs), None)


def _appended(content: bytes, lines: bytes) -> bytes:
    return content + (b"\n" if lines and content and not content.endswith(b"\n") else b"") + lines


def _words(key: str) -> tuple[bytes, bytes]:
    kind, blob, *_ = key.encode().split()
    return kind, blob
