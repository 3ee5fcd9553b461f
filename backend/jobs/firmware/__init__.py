"""Which image a router may get, its flashes and backups, and its return to a pinned image."""
