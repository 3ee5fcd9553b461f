"""Backups that are not as `backup` writes them."""

import hashlib
import io
import json
import zipfile


def rewritten(backup, files=None, *, relisted=True, **fields):
    """With other `files`, of which None removes one, and other `fields` in its manifest."""
    with zipfile.ZipFile(backup) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(contents["manifest.json"]) | fields
    for member, content in (files or {}).items():
        if relisted:
            checksum = {"size_bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            manifest["files"][getattr(member, "filename", member)] = checksum
    contents |= {"manifest.json": json.dumps(manifest).encode()} | (files or {})
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for member, content in contents.items():
            if content is not None:
                archive.writestr(member, content)
    return result.getvalue()
