"""The engine that runs the rules, and a folder of rules for each subject. Pure."""
