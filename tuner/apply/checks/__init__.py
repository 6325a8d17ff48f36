"""The tests before a change, and the checks after it."""
