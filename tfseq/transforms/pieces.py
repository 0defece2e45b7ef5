"""What the transforms share that rewrite the pieces of a text, after it has been split."""

import abc
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfseq.support.randomness import mixed
from tfseq.tables.schema import TokenAxis
from tfseq.tables.tokens import Tokens
from tfseq.tokenizers import Tokenizer

# The key of the ids in the `Tokens` that such a transform takes and gives.
IDS = "ids"
Fault = Callable[[str], Exception]


class PieceTransform(abc.ABC):
    """It sees each row's piece of one feature, and gives all tokens of that row."""

    stage = "pieces"
    modes = "train", "eval"
    feature: str
    # The further sequences that it writes.
    adds: Sequence[str] = ()

    @abc.abstractmethod
    def axis_of_pieces(self, axis: TokenAxis, tokenizer: Tokenizer, fault: Fault) -> TokenAxis:
        """How to cut the text, so that rewritten pieces keep to this axis. It is called first."""

    def longest(self, sequence: str) -> int:
        """The most tokens in a row of a sequence that it `adds`."""
        raise NotImplementedError

    @abc.abstractmethod
    def __call__(
        self, pieces: Tokens, ends_text: tf.Tensor, seeds: tf.Tensor, is_chosen: tf.Tensor
    ) -> dict[str, Tokens]:
        """By sequence, the rows that follow BOS. The other arguments have an entry for each piece.

        Args:
          pieces: One stretch each.
          ends_text: Whether the piece would get an EOS if it stayed as it is.
          seeds: The source of all its random numbers.
          is_chosen: Whether the transform is for its corpus.
        """


def draws(seeds: tf.Tensor, use: int | tf.Tensor, bound: int | tf.Tensor) -> tf.Tensor:
    """For each seed an int32 below its bound, and others for each `use`."""
    numbers = mixed(seeds, tf.fill(tf.shape(seeds), use))
    return tf.cast(numbers % tf.cast(tf.maximum(bound, 1), tf.int64), tf.int32)


def token_ids(tokenizer: Tokenizer, tokens: Sequence[str]) -> list[int | None]:
    """The id of each token that the vocabulary has whole."""
    found: list[int | None] = []
    # It may be a user symbol of SentencePiece, or an entry of a word list.
    encoded = zip(
        tokenizer.encode(tokens).to_list(), tokenizer.tokenize(tokens).to_list(), strict=True
    )
    for token, (ids, pieces) in zip(tokens, encoded, strict=True):
        is_whole = pieces[-1:] == [token.encode()] and ids[-1] != tokenizer.unk_id
        found.append(tokenizer.special_tokens.get(token, ids[-1] if is_whole else None))
    return found


def with_marks(values: tf.Tensor, marks: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """Flat ids with some marks after them, and the place of the first of those."""
    return tf.concat([values, np.array(marks, np.int32)], 0), tf.size(values)
