"""The other services on the machine."""
