"""The plans that ship with tunnelbench. Needs no Django, so the site and `measure` share it."""

from backend.bench.documents import read_document
from backend.bench.plans import Plan
from backend.common.installation.paths import FIXTURES


def presets() -> dict[str, Plan]:
    paths = sorted((FIXTURES / "plans").glob("*.yaml"))
    return {path.stem: read_document(Plan, path.read_bytes(), path.name, name=path.stem) for path in paths}
