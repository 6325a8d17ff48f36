"""From a plan to changed files that are proven to take effect."""
