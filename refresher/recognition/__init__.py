"""Answer the doors, and learn from what they capture."""
