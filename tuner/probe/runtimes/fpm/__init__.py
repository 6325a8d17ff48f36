"""PHP-FPM's masters and pools."""
