"""Pure Python: plans, tunnels, readers, reports and statistics. No Django and no I/O."""
