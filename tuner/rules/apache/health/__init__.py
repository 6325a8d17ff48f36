"""Rules on what is broken, failing or overloaded."""
