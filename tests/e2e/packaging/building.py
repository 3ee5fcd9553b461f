"""Builds the packages with no network, and runs the command that they install."""

import subprocess
import sys
import tarfile
from pathlib import Path

from backend.common.installation import paths


def build(kind, source, folder):
    """`kind` is "sdist" or "wheel"."""
    command = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", folder]
    finished = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return next(Path(folder).glob("*.tar.gz" if kind == "sdist" else "*.whl"))


def build_both(folder):
    """The wheel is built from the sdist, which shows that the sdist lacks nothing."""
    sdist = build("sdist", paths.ROOT, folder)
    with tarfile.open(sdist) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder / "source")
    return sdist, build("wheel", next((folder / "source").iterdir()), folder)


def add_decoys(folder):
    """Another project, whose packages have the same names as ours."""
    for name in ("backend", "workers", "migrations", "fixtures", "frontend"):
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text(f"raise SystemExit('The wrong {name} was imported')")
    return folder


def files_below(folder):
    """Python's own bytecode aside."""
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in found}
