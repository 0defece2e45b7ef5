"""For code outside the pipeline: Keras, input order, an embedding's guard, any dataset."""
