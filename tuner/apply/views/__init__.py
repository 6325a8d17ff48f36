"""What `apply`, `rollback` and `history` print."""
