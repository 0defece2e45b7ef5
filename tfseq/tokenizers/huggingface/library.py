"""Has `tokenizers` 1.x encode the texts on which it agrees with the graph. It is far faster."""

import contextlib
import importlib.metadata
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfseq.tokenizers.characters import code_points
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Spec
from tfseq.tokenizers.words import replace_rows

OP_NAME = "tokenizers_library"
# The general categories of all characters that the graph's version of Unicode knows.
_KNOWN = "L", "M", "N", "P", "S", "Z", "Cc", "Cf"


class Library:
    def __init__(self, compiled: Any, specials: Sequence[str]) -> None:
        self._compiled = compiled
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        self._is_new = ~np.any([charsets.named(each) for each in _KNOWN], 0)

    @classmethod
    def load(cls, spec: Spec, specials: Sequence[str]) -> Self | None:
        """None if that package is missing or older, or if the model is no plain BPE."""
        if "merges" not in spec["model"] or spec.get("normalizer"):
            return None
        # Whatever keeps the package from loading the file, the graph can do without it.
        with contextlib.suppress(Exception):
            if not importlib.metadata.version("tokenizers").startswith("0."):
                import tokenizers

                return cls(tokenizers.Tokenizer.from_str(json.dumps(spec)).compile(), specials)
        return None

    def encode(
        self, texts: tf.Tensor, in_graph: Callable[[tf.Tensor], tf.RaggedTensor]
    ) -> tf.RaggedTensor:
        ids, lengths = tf.numpy_function(self._encode, [texts], [tf.int32, tf.int64], name=OP_NAME)
        ids, lengths = tf.ensure_shape(ids, [None]), tf.ensure_shape(lengths, [None])
        rows = tf.RaggedTensor.from_row_lengths(ids, tf.maximum(lengths, 0), validate=False)
        left = tf.boolean_mask(texts, lengths < 0)
        return tf.cond(
            tf.size(left) > 0, lambda: replace_rows(rows, lengths < 0, in_graph(left)), lambda: rows
        )

    def _encode(self, contents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat ids, and each text's count of them: -1 for one that is left to the graph."""
        texts = [each.decode(errors="replace") for each in contents]
        is_left = np.fromiter(map(self._may_differ, texts), bool, len(texts))
        encodings = self._compiled.encode_batch(
            ["" if leaves else text for text, leaves in zip(texts, is_left, strict=True)],
            add_special_tokens=False,
            padding=None,
            truncation=None,
        )
        rows = [np.from_dlpack(each.ids_dlpack) for each in encodings]
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        ids = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32, casting="unsafe")
        return ids, np.where(is_left, -1, lengths)

    def _may_differ(self, text: str) -> bool:
        """With a special token, a bad byte, or a character that is new to Unicode."""
        if self._special.search(text):
            return True
        return not text.isascii() and ("\ufffd" in text or self._is_new[code_points(text)].any())
