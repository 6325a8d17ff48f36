"""What `tuner watch` shows, on a terminal or in a pipe."""
