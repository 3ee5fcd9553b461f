"""What was measured: the one ingest, results and their trials."""
