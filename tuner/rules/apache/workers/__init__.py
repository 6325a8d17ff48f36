"""Rules on the MPM, its processes and their limits."""
