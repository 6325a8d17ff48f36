"""From measurements to the limit that holds the server back. Pure."""
