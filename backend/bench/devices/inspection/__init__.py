"""What a health check sees on a device, and what that means."""
