"""Turns what a contributor brings into a report."""
