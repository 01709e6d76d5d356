"""How `egressgate check` scales with the size of a project."""
