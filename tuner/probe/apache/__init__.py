"""The facts about Apache itself, and about what it serves."""
