"""Finds what is added by writing one module, such as a tunnel or a reader."""

import importlib
import pkgutil
from typing import Any


def discover(package: str, name: str) -> list[Any]:
    """What the modules of a package and of its subpackages define under that name."""
    listed = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(each.name) for each in listed]
    return [getattr(module, name) for module in modules if hasattr(module, name)]
