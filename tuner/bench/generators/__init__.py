"""How to run each load generator, and how to read what it measured."""
