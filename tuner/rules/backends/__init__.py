"""Rules on the servers behind, beside and in front of Apache."""
