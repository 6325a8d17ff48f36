"""`tuner watch`: follows a running server, and records it."""
