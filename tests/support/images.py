"""Kept images, for tests of the site."""

import json
import struct
import uuid

from backend.inventory.services import images
from workers.virtual_lab.firmware import BOARD, TARGET, make_image


def keep_bytes(content, **fields):
    path = images.incoming_folder() / uuid.uuid4().hex
    path.write_bytes(content)
    defaults = {
        "source": "upload",
        "file_name": "x.img.gz",
        "version": "24.10.1",
        "revision": "r1",
        "target": TARGET,
    }
    return images.keep(path, **defaults | fields)


def keep_image(revision, *, said=None, **options):
    """One for the stand-in router. `options` are make_image's, and `said` is what the row says of it."""
    fields = {"revision": revision, "board_names": [BOARD]} | (said or {})
    return keep_bytes(make_image("24.10.1", revision, **options), **fields)


def with_metadata(content, metadata, *, signed=False):
    """As `fwtool -I` and `fwtool -S` append them, but for the CRC."""
    for kind, data in [(1, bytes(8) + json.dumps(metadata).encode()), (0, b"signature")][: 1 + signed]:
        content += data + struct.pack(">4sIB3xI", b"FWx0", 0, kind, len(data) + 16)
    return content
