"""Runs benchmarks on devices over SSH. Knows nothing of Django or Celery."""
