"""Rules on how connections are accepted, kept and closed."""
