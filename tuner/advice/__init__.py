"""From a host and a profile to one consistent plan."""
