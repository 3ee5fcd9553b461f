"""Thin Celery tasks: claim, call the engine, store."""
