"""Tests that tunnelbench works on a router, for its owner to report."""
