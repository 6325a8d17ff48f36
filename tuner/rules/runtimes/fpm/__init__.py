"""Rules on PHP-FPM's pools."""
