"""PHP's ini files, for PHP-FPM and mod_php alike."""
