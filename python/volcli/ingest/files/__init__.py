"""Any file or frame as a table, and its cells as numbers and dates."""
