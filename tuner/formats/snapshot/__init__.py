"""The facts about a host as a file that holds no secret."""
