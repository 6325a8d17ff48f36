"""What the fleet commands print."""
