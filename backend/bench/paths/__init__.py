"""The path that a case's traffic takes: its addresses, routes and firewall rules, around a tunnel."""

from backend.bench.paths.addresses import find_port, free_blocks
from backend.bench.paths.path import Path

__all__ = ["Path", "find_port", "free_blocks"]
