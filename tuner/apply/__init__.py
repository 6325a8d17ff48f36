"""`tuner apply`, `rollback` and `history`. No other part of tuner changes a host."""
