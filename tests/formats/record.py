"""Records what this version writes, in `releases/VERSION`.

    .venv/bin/python -m tests.formats.record [--again]

--again replaces the folder, which is right only until that version is released.
"""

import gzip
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.conftest import SERVICES  # first, as it sets Django up, with servers of its own

# isort: split
import yaml
from django.conf import settings
from django.core.management import call_command

from backend.bench.results.reports import Report
from backend.common.version import VERSION
from backend.results.dump import compressed_dump
from tests.formats import opening, releases
from tests.formats.releases import INPUTS, READERS, RELEASES
from tests.support import backups
from tests.support.engine import public_key, ssh_key
from tests.support.hosts import running_hosts
from tests.support.ranking import measured
from tests.support.records import NOON, make_full_result, make_result
from tests.support.services import Tunnelbench
from tests.support.walking import all_routes
from workers.ops.launcher.roles import DATABASE_URL
from workers.standalone.files import load_plan

SHORT_PLAN = """
tunnels: [none, vxlan]
traffic: [{kind: tcp, direction: download}, {kind: udp, direction: upload, rate_bps: 1000000}, ping]
repeats: 1
duration_s: 1
warmup_s: 0
"""


def record(folder):
    SERVICES.start_redis()
    SERVICES.start_postgres()
    settings.ALLOWED_HOSTS.append("testserver")
    call_command("migrate", verbosity=0)
    lab = backups.fill_every_table()
    backups.add_key_files(SERVICES.home)
    rows = backups.rows_of(os.environ[DATABASE_URL])
    if empty := backups.empty_tables(rows):
        print(f"These tables have no row: {', '.join(empty)}. Add some in tests/support/backups.py.")
    finished = Tunnelbench(SERVICES.home, env=SERVICES.environment).run("backup", str(folder / "backup.zip"))
    assert finished.returncode == 0, finished.stderr
    (folder / "backup.zip").chmod(0o644)

    shutil.copytree(INPUTS, folder, dirs_exist_ok=True)
    results = [make_full_result(), make_result(trials=()), measured("Example Gateway 1", 100, within=2)]
    report = Report(created_at=NOON, plan=load_plan(str(folder / "plan.yaml")), results=results)
    (folder / "report.json").write_text(report.model_dump_json(indent=1) + "\n")
    _measure(folder / "measured-report.json")
    (folder / "dump.jsonl.gz").write_bytes(b"".join(compressed_dump()))
    inventory = {
        "rows": rows,
        "files": backups.files_of(SERVICES.home),
        "contents": opening.contents(),
        "read": {name: read(folder / name) for name, read in READERS.items()},
        "operator": lab.operator.pk,
        "pages": _pages(lab),
    }
    releases.write_inventory(folder, inventory)
    summary = {
        "formats": _written_versions(folder),
        "files": {path.name: releases.sha256_of(path) for path in sorted(folder.iterdir())},
        "migrations": releases.migration_hashes(),
    }
    (folder / "release.json").write_text(json.dumps(summary, indent=1) + "\n")
    print(f"{sum(map(len, rows.values()))} rows in {len(rows)} tables, and {len(inventory['pages'])} pages.")


def _measure(report):
    """The real engine, on hosts in namespaces, so that the report has each tool's own output."""
    with (
        tempfile.TemporaryDirectory() as temporary,
        running_hosts(Path(temporary), public_key(), 10**7) as hosts,
    ):
        key, plan, testbed = (Path(temporary) / name for name in ("key", "short.yaml", "testbed.yaml"))
        ssh_key().write_private_key(key)
        plan.write_text(SHORT_PLAN)
        described = hosts.testbed.model_dump(mode="json", exclude_none=True)
        testbed.write_text(yaml.safe_dump(described | {"key_file": key.name}))
        finished = Tunnelbench(temporary).run(
            "measure", str(plan), f"--testbed={testbed}", f"--output={report}"
        )
    assert finished.returncode == 0, finished.stderr


def _pages(lab):
    """Each address of our own that answers a GET, but for those that ask the workers how they are."""
    routes = [each for each in all_routes() if each.method in (None, "GET") and each.name != each.pattern]
    ours = [
        each for each in routes if not re.match("admin:|account_|socialaccount_|github_|readyz", each.name)
    ]
    found = opening.statuses(sorted({each.url(lab) for each in ours}), lab.operator)
    return [address for address, status in found.items() if status == 200]


def _written_versions(folder):
    with zipfile.ZipFile(folder / "backup.zip") as backup, gzip.open(folder / "dump.jsonl.gz") as dump:
        return {
            "backup": json.loads(backup.read("manifest.json"))["format_version"],
            "dump": json.loads(dump.readline())["format"],
            "plan": yaml.safe_load((folder / "plan.yaml").read_text())["format"],
            "report": json.loads((folder / "report.json").read_text())["format"],
            "testbed": yaml.safe_load((folder / "testbed.yaml").read_text())["format"],
            "transcript": int(re.search(r"transcript (\d+)", (folder / "transcript.txt").read_text())[1]),
        }


def main(arguments):
    folder = RELEASES / VERSION
    if arguments not in ([], ["--again"]):
        sys.exit(__doc__)
    if folder.exists() and not arguments:
        sys.exit(
            f"{VERSION} is recorded. Raise backend/common/version.py, or if it is unreleased add --again."
        )
    with tempfile.TemporaryDirectory() as draft:
        record(Path(draft))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(draft, folder)
    folder.chmod(0o755)
    print(f"Recorded {folder}")


if __name__ == "__main__":
    main(sys.argv[1:])
