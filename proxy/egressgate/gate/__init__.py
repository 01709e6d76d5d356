"""The one place that decides: policy, then lookup, then addresses, then the log."""
