"""SSH to a device: logging in, jump hosts, the connection, and the keys of both sides."""
