"""Reads access logs and error logs."""
