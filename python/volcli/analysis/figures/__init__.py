"""The table of figures: a row for each underlying and snapshot."""
