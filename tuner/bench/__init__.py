"""Load generators, statistics, and the shadow server that they are aimed at."""
