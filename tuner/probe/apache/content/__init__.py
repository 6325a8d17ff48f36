"""What the directories that Apache serves hold."""
