import subprocess

import pytest

from backend.bench.errors import UserError
from workers.ops.launcher import suite
from workers.ops.launcher.suite import Check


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
    assert suite.shell_files(tmp_path) == ["posix", "sourced.sh", "through env"]


def test_every_failed_check_is_named():
    with pytest.raises(UserError, match=r": first, third\.$"):
        suite.run_checks([Check("first", ["false"]), Check("second", ["true"]), Check("third", ["false"])])
