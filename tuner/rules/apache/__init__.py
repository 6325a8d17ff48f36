"""Rules on Apache's own settings."""
