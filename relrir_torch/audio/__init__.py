"""Sound files and speech corpora."""
