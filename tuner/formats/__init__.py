"""The files that tuner saves and reads back, and their published schemas."""
