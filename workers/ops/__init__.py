"""Running an installation: the launcher, backups, the doctor and the demo."""
