"""Statistics, figures, tables and logging."""
