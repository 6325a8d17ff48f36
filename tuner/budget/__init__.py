"""Divides memory between Apache, PHP-FPM and their neighbours."""
