"""Overlapping windows over long texts, and the way back from windows to answers."""
