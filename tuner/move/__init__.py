"""The move from mod_php and prefork to PHP-FPM and event, as files. It only reads the host."""
