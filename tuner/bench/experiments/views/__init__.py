"""What `tuner verify` and `optimize` print."""
