"""Per-directory files: moving them into the configuration, and those that have no effect."""
