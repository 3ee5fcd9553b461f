"""Tells lasting changes in a measured figure from noise. A run is the list of its trials.

Figures are finite and not negative. A run with no trials is passed over. docs/detection.md has the method.
"""

from backend.bench.analysis.changes.confirmation import confirm, side_of
from backend.bench.analysis.changes.history import find_changes, suspect_latest
from backend.bench.analysis.changes.levels import FLOOR_PERCENT, Change

__all__ = ["FLOOR_PERCENT", "Change", "confirm", "find_changes", "side_of", "suspect_latest"]
