"""All that is written to disk: the new files, the journal and saved plans."""
