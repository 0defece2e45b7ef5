"""Walks a Keras model, which has no public way to list its layers at every depth."""

import keras


def layers_in(model: keras.Layer) -> list[keras.Layer]:
    """The model and all layers inside it, each once."""
    return model._flatten_layers()
