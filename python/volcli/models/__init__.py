"""Volatility surface models."""
