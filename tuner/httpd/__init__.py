"""Reads Apache's configuration language as httpd does."""
