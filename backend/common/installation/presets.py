"""The plans that ship with tunnelbench. Needs no Django, so the site and `measure` share it."""

import re

from backend.bench.documents import read_document
from backend.bench.plans import Plan
from backend.bench.tunnels import tunnels
from backend.common.installation.paths import FIXTURES


def presets() -> dict[str, Plan]:
    names = [path.stem for path in sorted((FIXTURES / "plans").glob("*.yaml"))]
    return {name: read_document(Plan, preset_source(name), f"{name}.yaml", name=name) for name in names}


def preset_source(name: str) -> str:
    """A plan cannot say "every tunnel", so those that the file of `all-tunnels` lacks are added to its list."""
    text = (FIXTURES / "plans" / f"{name}.yaml").read_text(encoding="utf-8")
    if name == "all-tunnels" and (listed := re.search(r"(?m)^tunnels: \[(.*)\]", text)):
        return text.replace(listed[1], ", ".join(dict.fromkeys([*listed[1].split(", "), *tunnels()])))
    return text
