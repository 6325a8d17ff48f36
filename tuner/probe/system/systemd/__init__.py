"""systemd's services."""
