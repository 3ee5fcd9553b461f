"""The `tunnelbench` command line: one module for each command."""
