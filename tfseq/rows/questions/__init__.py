"""Question answering: windows over a context, and the way back from them to answers."""
