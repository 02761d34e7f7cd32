"""The two articles' own experiments."""
