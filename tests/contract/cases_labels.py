"""The contract's targets have no new class, and it expects `predict` to name the likeliest column."""

SETTINGS = {"open set": {"unknown": None}}
