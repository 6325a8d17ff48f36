"""Reads the evidence: which limit holds the server back, and what its traffic needs."""
