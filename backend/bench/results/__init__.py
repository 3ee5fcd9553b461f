"""The report, its metrics and conditions, and which results belong together."""
