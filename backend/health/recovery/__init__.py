"""Brings back devices that cannot be cleaned: a reboot, a power cycle, and then quarantine."""
