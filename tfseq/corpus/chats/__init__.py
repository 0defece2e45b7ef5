"""Reads the chats of records, and renders them with a model's own Jinja template."""
