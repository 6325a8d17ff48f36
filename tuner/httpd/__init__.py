"""Apache's configuration language: how httpd reads it, and what it means."""
