"""The .htaccess files in the trees that Apache serves."""
