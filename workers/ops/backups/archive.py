"""The file that holds a backup: a zip archive, which can be written to a pipe, with its manifest last."""

import hashlib
import json
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pydantic import AwareDatetime, BaseModel, ValidationError

from backend.bench.errors import UserError
from backend.common.installation import variables

FORMAT = "tunnelbench-backup"
FORMAT_VERSION = 1
README, DATABASE, MANIFEST = "tunnelbench-backup.txt", "database.sql", "manifest.json"
SECRETS, IMAGES, USIGN_KEYS = "secrets", "images", "usign-keys"
# The folders of a backup, each with the names that its files may have.
FOLDERS = {
    SECRETS: re.compile(r"[\w-][\w.-]{0,99}", re.ASCII),
    IMAGES: re.compile(r"[0-9a-f]{64}(\.feeds\.zip)?"),
    USIGN_KEYS: re.compile(r"(?!\.\.?$)[^/\x00-\x1f\ud800-\udfff]{1,255}"),
}
CHUNK_BYTES = 1 << 20
LONGEST_MANIFEST_BYTES = 1 << 24
_FIRST_NAME_AT = 30  # in a zip file
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)
_README_TEXT = b"""A backup of a tunnelbench installation. To use it: tunnelbench restore FILE
It holds the keys to the lab's devices, so keep it private.
database.sql is pg_dump's output. manifest.json has the versions, and each file's SHA-256.
"""


def folders_of(home: Path) -> dict[str, Path]:
    return {name: home / name for name in FOLDERS} | {USIGN_KEYS: home / variables.chosen().USIGN_KEYS}


def files_in(folder: Path, kind: str) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.exists() else []
    return [path for path in found if FOLDERS[kind].fullmatch(path.name) and path.is_file()]


class Checksum(BaseModel):
    size_bytes: int
    sha256: str


class Manifest(BaseModel):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    tunnelbench_version: str
    made_at: AwareDatetime
    postgresql_version: str
    database_schema: str
    migrations: list[str]
    files: dict[str, Checksum]


class Writer(zipfile.ZipFile):
    """Unless it is finished, the result has no manifest, and no restore takes it."""

    def __init__(self, stream: IO[bytes]) -> None:
        # A higher level takes three times as long, and the dump's transaction stays open meanwhile.
        super().__init__(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self.files: dict[str, Checksum] = {}
        self.writestr(README, _README_TEXT)

    def add(self, name: str, source: IO[bytes]) -> None:
        with self.open(name, "w", force_zip64=True) as target:
            self.files[name] = _copy(iter(lambda: source.read(CHUNK_BYTES), b""), target)

    def finish(self, manifest: Manifest) -> None:
        self.writestr(MANIFEST, manifest.model_dump_json(indent=1))


class Reader:
    """Has checked the manifest and the list of files. `unpack` checks their contents."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        file.seek(_FIRST_NAME_AT)
        if file.read(len(README)) == README.encode():
            lacking = self._damaged("it is cut short")
        else:
            lacking = UserError(f"{name} is not a backup of tunnelbench.")
        try:
            self._archive = zipfile.ZipFile(file)
        except _ZIP_FAULTS:
            raise lacking from None
        if not {README, MANIFEST} <= set(self._archive.namelist()):
            raise lacking
        self._check_kinds()
        self.manifest = self._read_manifest()
        self._check_names()

    def unpack(self, folder: Path) -> None:
        """Checks every file, and writes all but the database into the folder."""
        needed = sum(each.size_bytes for name, each in self.manifest.files.items() if name != DATABASE)
        if needed > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"The backup's files need {needed // 10**6} MB, and {folder.parent} has {free // 10**6} MB free."
            )
        for name in FOLDERS:
            (folder / name).mkdir(mode=0o700)
        for name, expected in self.manifest.files.items():
            if name == DATABASE:
                found = _copy(self._chunks(name), None)
            else:
                (folder / name).touch(mode=0o600, exist_ok=False)
                with (folder / name).open("wb") as target:
                    found = _copy(self._chunks(name), target)
            if found != expected:
                raise self._damaged(f"{name} does not match its checksum")

    def database(self) -> IO[bytes]:
        return self._archive.open(DATABASE)

    def _chunks(self, name: str, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        """Tells a fault of the archive from one of the disk that it is unpacked to."""
        try:
            with self._archive.open(name) as file:
                while chunk := file.read(size):
                    yield chunk
        except _ZIP_FAULTS:
            raise self._damaged(f"{name} cannot be read") from None

    def _check_kinds(self) -> None:
        for member in self._archive.infolist():
            is_file = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
            is_encrypted = member.flag_bits & 1
            is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if is_encrypted or not (is_file and is_plain):
                raise self._damaged(f"{member.filename[:100]!r} is not a plain file")

    def _read_manifest(self) -> Manifest:
        try:
            document = json.loads(next(self._chunks(MANIFEST, LONGEST_MANIFEST_BYTES), b""))
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise self._damaged("its manifest cannot be read")
        version = document.get("format_version")
        if not isinstance(version, int) or version < 1:
            raise self._damaged("its manifest names no format version")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self._name} has the backup format {version}, and this tunnelbench reads up to "
                f"{FORMAT_VERSION}. Upgrade tunnelbench first."
            )
        try:
            return Manifest.model_validate(document)
        except ValidationError:
            raise self._damaged("its manifest is incomplete") from None

    def _check_names(self) -> None:
        for name in self.manifest.files:
            folder, _, file = name.partition("/")
            is_allowed = folder in FOLDERS and FOLDERS[folder].fullmatch(file) and len(file.encode()) < 256
            if name != DATABASE and not is_allowed:
                raise self._damaged(f"{name[:100]!r} has no place in a backup")
        listed = sorted({README, MANIFEST, DATABASE, *self.manifest.files})
        if DATABASE not in self.manifest.files or listed != sorted(self._archive.namelist()):
            raise self._damaged("it does not hold the files that its manifest lists")
        for name, expected in self.manifest.files.items():
            # No more is ever read than the archive declares, so this bounds what is unpacked.
            if self._archive.getinfo(name).file_size != expected.size_bytes:
                raise self._damaged(f"{name} does not have the size that the manifest gives")

    def _damaged(self, why: str) -> UserError:
        return UserError(f"{self._name} is damaged: {why}. Nothing was changed. Use another copy.")


def _copy(chunks: Iterator[bytes], target: IO[bytes] | None) -> Checksum:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        if target:
            target.write(chunk)
    return Checksum(size_bytes=size, sha256=digest.hexdigest())
