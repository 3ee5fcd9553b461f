"""Finds new builds, keeps their images, and queues each night's jobs."""
