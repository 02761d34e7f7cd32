"""Quotes as read, turned into snapshots."""
