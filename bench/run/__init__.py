"""`egressgate run`, beside `egressgate serve`."""
