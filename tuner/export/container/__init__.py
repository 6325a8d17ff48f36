"""The plan for a container's image and its runtime."""
