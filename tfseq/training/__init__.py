"""The trainer, its checkpoints and exports, and the reference tasks."""
