"""Tunnels that carry PPP."""
