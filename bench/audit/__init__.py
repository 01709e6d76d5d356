"""How fast `egressgate audit` reads a log, and in how much memory."""
