"""Looks for changes in the nightly results, confirms them, and narrows them to one build."""
