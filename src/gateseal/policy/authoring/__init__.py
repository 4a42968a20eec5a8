"""Help for whoever writes a policy. Nothing here takes part in a ruling."""
