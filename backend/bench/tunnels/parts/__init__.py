"""What several tunnels share."""
