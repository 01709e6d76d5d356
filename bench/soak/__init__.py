"""The soak: a bounded, mixed load on `egressgate serve`, to find what it loses or leaks."""
