"""The relation between two spans of a text."""
