import subprocess

import pytest

from backend.bench.errors import UserError
from workers.cli.test import run_checks, shell_files


def test_shell_files_are_found_by_shebang_or_suffix(tmp_path):
    files = {
        "posix": "#!/bin/sh\n",
        "through env": "#!/usr/bin/env bash\n",
        "sourced.sh": "true\n",
        "python": "#!/usr/bin/env python3\n",
        "notes.md": "Start it with\n#!/bin/sh\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "add", "."], cwd=tmp_path, check=True)
    (tmp_path / "untracked.sh").touch()
    assert shell_files(tmp_path) == ["posix", "sourced.sh", "through env"]


def test_every_failed_check_is_named():
    with pytest.raises(UserError, match=r": first, third\.$"):
        run_checks({"first": ["false"], "second": ["true"], "third": ["false"]})
