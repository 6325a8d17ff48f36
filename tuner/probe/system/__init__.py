"""The facts about the machine, its kernel and its processes."""
