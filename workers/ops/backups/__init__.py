"""Backs an installation up into one file, and restores it."""
