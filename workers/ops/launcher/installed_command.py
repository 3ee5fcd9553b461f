"""The `tunnelbench` command of an installed package. The wheel has this file at its top, as `_tunnelbench`."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

PACKAGES = ("backend", "workers", "migrations")


def main() -> None:
    # Their names are common, so a folder on the user's PYTHONPATH could otherwise stand in for ours.
    for name in PACKAGES:
        spec = PathFinder.find_spec(name, [str(Path(__file__).parent)])
        assert spec
        assert spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    from workers.cli.main import main as command

    command(prog_name="tunnelbench")
