"""Scenarios that measure tuner on real servers. Run them with `python -m benchmarks`."""
