"""Results as Rich renderables, for the commands and the dashboard."""
