"""Rules that change how a site is served, and are planned only when named with `--with`."""
