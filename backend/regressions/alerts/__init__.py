"""Explains regressions on public pages, and announces them."""
