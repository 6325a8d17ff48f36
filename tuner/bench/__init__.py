"""`tuner bench`, `verify` and `optimize`: load tests, and what they show."""
