"""Reads the saved output of ab, wrk, wrk2, h2load and YCSB."""
