"""Pure rules: names, environments, policies and address classes. No I/O happens here."""
