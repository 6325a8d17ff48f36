"""`tuner verify` and `optimize`: configurations compared on a shadow."""
