"""`serve` as an operator sees it: ports, signals, workers, health and metrics."""
