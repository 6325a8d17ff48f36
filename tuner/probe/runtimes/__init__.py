"""The facts about what runs the application behind Apache."""
