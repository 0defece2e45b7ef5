"""The formats that a corpus can have, a file for each."""
