"""How the next start would run httpd."""
