"""Metrics and health checks. It has no tables of its own."""
