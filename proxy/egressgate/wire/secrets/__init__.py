"""Swapping placeholders for secrets on the way out, and back on the way in."""
