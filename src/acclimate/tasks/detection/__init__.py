"""Boxes round objects."""
