"""Periodic checks of devices and testbeds, and what their findings lead to."""
