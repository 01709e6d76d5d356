"""A report, written out. Whatever came from the log is escaped for the format."""
