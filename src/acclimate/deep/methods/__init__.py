"""A file a method: its loss terms, and its phases if it alternates."""
