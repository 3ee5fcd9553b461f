"""Real output of the measuring tools: the project's own captures, and outside samples where there are any."""

import os
from dataclasses import replace
from pathlib import Path

from backend.bench.readers.paste import read_paste
from backend.common.installation.paths import ROOT

CAPTURES = ROOT / "tests/backend/bench/captures"
OUTSIDE = Path(os.environ.get("TUNNELBENCH_SAMPLES", ROOT.parent / "shared")) / "outputs"
SAMPLES = sorted(CAPTURES.iterdir()) + sorted(OUTSIDE.glob("files/*"))


def capture(name):
    return (CAPTURES / name).read_text()


def read(text):
    return read_paste(text.encode()).readings


def figures(readings):
    """What neither the way of saving nor redaction may change."""
    return [replace(each, text="", error=None, ip_version=None) for each in readings]
