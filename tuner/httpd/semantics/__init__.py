"""What a configuration means to httpd, once it is read. Pure."""
