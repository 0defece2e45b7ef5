"""Overlapping windows over long texts."""
