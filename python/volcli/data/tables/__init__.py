"""Files as people save them, read into tables of dates and numbers. Knows nothing of options."""
