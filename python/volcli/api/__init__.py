"""The Python API. It returns typed results and never prints."""
