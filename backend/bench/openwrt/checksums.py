"""`sha256sums`"""

import re


def find_checksum(data: bytes, path: str) -> str | None:
    """A path that is listed with two hashes has none. The file is not split: it can have a million lines."""
    line = rb"^([0-9a-fA-F]{64}) [ *]" + re.escape(path.encode()) + rb"\r?$"
    hashes = {each[1].decode().lower() for each in re.finditer(line, data, re.MULTILINE)}
    return hashes.pop() if len(hashes) == 1 else None
