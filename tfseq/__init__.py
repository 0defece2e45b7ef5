"""A fast, exact tf.data input pipeline for sequence models."""

import os

import lazy_loader

# Otherwise TensorFlow takes all of a GPU's memory at its start, and leaves JAX or PyTorch none.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

# So `--help` need not wait for TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
