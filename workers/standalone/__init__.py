"""Runs the engine from files, in a terminal, with no server or database."""
