"""What each release wrote, kept in `releases/VERSION`, and how the current code reads it."""

import gzip
import hashlib
import json
from pathlib import Path
from typing import get_args
from uuid import UUID

from backend.bench.devices.testbeds import Testbed
from backend.bench.documents import read_document
from backend.bench.plans import Plan
from backend.bench.results import reports
from backend.bench.uploads.detection import interpret
from backend.bench.uploads.interpretation import Upload
from backend.bench.uploads.script import transcript
from backend.common.installation import paths
from backend.results import dump
from tests.support.records import NOON
from workers.ops.backups import archive
from workers.standalone.files import load_plan

RELEASES = Path(__file__).with_name("releases")
INPUTS = Path(__file__).with_name("inputs")


def format_versions():
    """Those that the current code reads."""
    documents = {"report": reports.Report, "plan": Plan, "testbed": Testbed, "dump": dump.Heading}
    return {
        name: list(get_args(each.model_fields["format"].annotation)) for name, each in documents.items()
    } | {
        "transcript": list(range(1, transcript.FORMAT + 1)),
        "backup": list(range(1, archive.FORMAT_VERSION + 1)),
    }


def migration_hashes():
    files = sorted((paths.ROOT / "migrations").glob("*/[0-9]*.py"))
    return {str(path.relative_to(paths.ROOT)): sha256_of(path) for path in files}


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_plan(path):
    plan = load_plan(str(path))
    return {
        "plan": plan.model_dump(mode="json"),
        "cases": [case.model_dump(mode="json") for case in plan.cases],
    }


def read_testbed(path):
    return read_document(Testbed, path.read_bytes(), "The testbed file").model_dump(mode="json")


def read_upload(path):
    return interpret(Upload(path.read_bytes(), NOON.replace(year=2200), UUID(int=1)), {}).report.model_dump(
        mode="json"
    )


READERS = {
    "plan.yaml": read_plan,
    "testbed.yaml": read_testbed,
    "transcript.txt": read_upload,
    "report.json": read_upload,
    "measured-report.json": read_upload,
}


def write_inventory(folder, inventory):
    text = json.dumps(inventory, indent=0, sort_keys=True)
    (folder / "inventory.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def inventory_of(folder):
    return json.loads(gzip.decompress((folder / "inventory.json.gz").read_bytes()))


def losses(recorded, found, where=""):
    """Each recorded value that is gone or different. A later version may add fields, but no items."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                yield from losses(value, found[key], f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, pair in enumerate(zip(recorded, found, strict=True)):
            yield from losses(*pair, f"{where}/{index}")
    elif recorded != found:
        yield f"{where} was {str(recorded)[:100]}, and is {str(found)[:100]}"
