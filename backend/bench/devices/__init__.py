"""What a device is, how a testbed is wired, and what a health check sees."""
