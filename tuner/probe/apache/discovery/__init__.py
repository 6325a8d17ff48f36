"""Which Apache to advise on, running or installed, and where its files are."""
