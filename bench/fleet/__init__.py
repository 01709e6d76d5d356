"""Tokens, metrics, workers and many environments, beside a plain `egressgate serve`."""
