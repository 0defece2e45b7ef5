"""The reference models. They take ids, and know nothing of files."""
