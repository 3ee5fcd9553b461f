"""The kernel's plain tunnels for IP packets."""
