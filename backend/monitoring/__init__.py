"""The metrics for Prometheus. It has no tables of its own."""
