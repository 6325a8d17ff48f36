"""tuner as one file, for a host that has nothing but Python."""
