"""How many workers the traffic needs, and how many fit in memory. Pure."""
