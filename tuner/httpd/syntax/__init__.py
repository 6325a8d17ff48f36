"""Reads Apache's configuration files as httpd does."""
