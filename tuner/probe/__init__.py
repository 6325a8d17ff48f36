"""Turns what a host shows into facts. Gives no advice."""
