"""Headroom, and machines to rent, from the cost of a request. Pure."""
