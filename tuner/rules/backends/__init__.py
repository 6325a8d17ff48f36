"""Rules about what stands behind, beside and in front of Apache."""
