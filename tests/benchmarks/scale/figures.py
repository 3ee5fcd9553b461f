"""Figures beside their targets."""

import math


def percentile(values, percent):
    """By nearest rank, so it is one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


class Figures:
    """Prints each line at once, and keeps the figures for a list at the end."""

    def __init__(self, show, kept):
        self.aside, self._kept = show, kept

    def note(self, text):
        self.aside(text)
        self._kept.append(text)

    def judge(self, text, target, is_met):
        self.note(f"{text} (target: {target}): {'met' if is_met else 'MISSED'}")
