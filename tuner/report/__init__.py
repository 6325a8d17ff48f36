"""The advice and the facts, for people and for programs."""
