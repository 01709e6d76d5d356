"""What the suites share: a proxy launcher, and the loopback world that it runs in."""
