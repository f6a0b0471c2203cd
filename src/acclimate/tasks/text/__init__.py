"""A class for a text."""
