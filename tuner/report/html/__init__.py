"""Reports as one HTML file: no script, and nothing to fetch."""
