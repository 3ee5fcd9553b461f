"""The web server: what stands between a visitor's connection and Django."""
