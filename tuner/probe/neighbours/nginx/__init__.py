"""An nginx in front of Apache."""
