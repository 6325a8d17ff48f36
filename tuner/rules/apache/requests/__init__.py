"""Rules on the work that each request costs."""
