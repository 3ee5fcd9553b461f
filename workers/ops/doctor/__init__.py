"""`tunnelbench doctor`: looks at an installation, and changes nothing."""
