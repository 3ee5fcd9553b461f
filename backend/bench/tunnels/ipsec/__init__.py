"""Tunnels under the kernel's ESP."""
