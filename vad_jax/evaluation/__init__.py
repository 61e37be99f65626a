"""Metrics and events from frame scores."""
