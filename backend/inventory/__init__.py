"""What the lab has: models, firmware, devices and testbeds."""
