"""The decision log: its records, and how they are written."""
