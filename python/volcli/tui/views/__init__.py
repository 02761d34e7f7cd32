"""The dashboard's seven views."""
