"""The store of training runs."""
