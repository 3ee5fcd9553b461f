"""What a command needs to know of an installation before Django has loaded."""
