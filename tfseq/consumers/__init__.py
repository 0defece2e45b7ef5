"""For the code that takes the batches: Keras, an embedding's guard, and input order."""
