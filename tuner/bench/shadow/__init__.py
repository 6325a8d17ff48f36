"""A second Apache and PHP-FPM, made from the real configuration, that shares nothing with it."""
