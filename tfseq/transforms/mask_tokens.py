"""The transform `mask_tokens`, as in BERT (Devlin et al. 2019)."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.errors import suggest
from tfseq.support.ragged import row_numbers
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.characters import carry_forward, previous
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import Probability
from tfseq.transforms.pieces import token_ids
from tfseq.transforms.random import Random

_USUAL_MASKS = "[MASK]", "<mask>"
# Of the chosen tokens, these shares become the mask and a random token. The rest stay.
_MASKED, _REPLACED = 0.8, 0.1


class _Tables(NamedTuple):
    mask_id: int
    # By id.
    is_ordinary: np.ndarray
    # By id: whether its text has a space before it, and whether it lets one follow.
    spaces: tuple[np.ndarray, np.ndarray] | None


class MaskTokens:
    """Adds `<feature>_labels`, the ids as they were, and `<feature>_loss_mask`, 1 where chosen."""

    stage = "ids"
    modes = "train", "eval"

    def __init__(
        self,
        feature: str,
        rate: Probability = 0.15,
        whole_words: bool = False,
        mask_token: str | None = None,
    ) -> None:
        self._feature, self._rate = feature, rate
        self._whole_words, self._mask_token = whole_words, mask_token
        self._tables: _Tables | None = None

    def __call__(self, examples: Columns, random: Random) -> dict[str, tf.RaggedTensor]:
        if self._tables is None:
            with tf.init_scope():
                self._tables = self._read_tokenizer(examples)
        mask_id, is_ordinary, spaces = self._tables
        ids = examples[self._feature]
        may_change = tf.gather(is_ordinary, ids.values)
        draws = random.uniform(ids).values
        if spaces:
            has_space, allows_space = (tf.gather(each, ids.values) for each in spaces)
            row = row_numbers(ids)
            opens = (has_space & previous(allows_space, True)) | (row != previous(row, -1))
            draws = carry_forward(draws, opens | ~previous(may_change, False))
        is_chosen = may_change & (draws < self._rate)

        how, which = (random.uniform(ids).values for _ in range(2))
        ordinary = np.flatnonzero(is_ordinary).astype(np.int32)
        others = tf.gather(ordinary, tf.cast(tf.cast(which, tf.float64) * len(ordinary), tf.int32))
        new = tf.where(
            how < _MASKED, mask_id, tf.where(how < _MASKED + _REPLACED, others, ids.values)
        )
        return {
            self._feature: ids.with_values(tf.where(is_chosen, new, ids.values)),
            f"{self._feature}_labels": ids.with_values(ids.values),
            f"{self._feature}_loss_mask": ids.with_values(tf.cast(is_chosen, tf.float32)),
        }

    def _read_tokenizer(self, examples: Columns) -> _Tables:
        if (tokenizer := examples.tokenizers.get(self._feature)) is None:
            raise examples.fault(
                f"needs a feature with a tokenizer, but {self._feature} has none here. "
                f"{suggest(self._feature, examples.tokenizers)}"
            )
        mask_id = self._mask_id(tokenizer, examples)
        marks = tokenizer.bos_id, tokenizer.eos_id, tokenizer.unk_id, tokenizer._own_pad_id, mask_id
        special = [*tokenizer.special_tokens.values(), *(id_ for id_ in marks if id_ is not None)]
        is_ordinary = ~np.isin(np.arange(tokenizer.vocab_size), special)
        return _Tables(mask_id, is_ordinary, _spaces(tokenizer) if self._whole_words else None)

    def _mask_id(self, tokenizer: Tokenizer, examples: Columns) -> int:
        names = [self._mask_token] if self._mask_token else _USUAL_MASKS
        for id_ in token_ids(tokenizer, names):
            if id_ is not None:
                return id_
        raise examples.fault(
            f"finds no {' or '.join(names)} among the tokens of {self._feature}. Name one of them "
            "as its mask_token, or build the vocabulary with `tfseq vocab --symbols '<mask>'`."
        )


def _spaces(tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Decodes each id after a word and before one, which works for every kind of marker."""
    first, both = tokenizer.encode(["a", "a a"]).to_list()
    ids = np.arange(tokenizer.vocab_size, dtype=np.int32)[:, None]

    def decoded(*parts: np.ndarray | list[int]) -> np.ndarray:
        rows = np.hstack([np.broadcast_to(each, (len(ids), np.shape(each)[-1])) for each in parts])
        return tokenizer.from_ids(tf.RaggedTensor.from_tensor(rows.astype(np.int32))).numpy()

    word = tokenizer.decode([first])[0].numpy()
    after, before = decoded(first, ids), decoded(ids, both[len(first) :])
    return (
        np.array([text[len(word) :][:1].isspace() for text in after]),
        np.array([text.removesuffix(word.lstrip())[-1:].isspace() for text in before]),
    )
