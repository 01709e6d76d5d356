"""What `check` and `explain` say about agents, sessions and vaults in an environment."""
