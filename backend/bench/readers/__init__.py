"""Readers of measuring tools' output. They never raise on bad text, and what the text does not say is None."""
