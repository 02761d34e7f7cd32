"""Vendors' layouts: which column of a table holds which field of a quote."""
