"""fastd, and the keys that it takes."""
