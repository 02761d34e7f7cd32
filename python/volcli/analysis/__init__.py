"""Measures of models and markets."""
