"""Puts the stages together, from a config to a dataset of device batches."""
