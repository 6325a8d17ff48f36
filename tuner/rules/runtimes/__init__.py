"""Rules on what runs the application: PHP, PHP-FPM and the others."""
