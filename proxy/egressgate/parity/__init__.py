"""Whether another enforcer behaves as the environment says: probing it, and exporting to it."""
