"""Reads tables as people and spreadsheets save them, for uploads and for the commands that take a CSV file."""
