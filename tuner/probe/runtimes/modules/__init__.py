"""The application processes of mod_wsgi, mod_fcgid and Passenger."""
