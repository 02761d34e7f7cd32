"""Downloads from the publishers."""
