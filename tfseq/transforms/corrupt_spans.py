"""The transform `corrupt_spans`, as in T5 (Raffel et al. 2020)."""

import dataclasses
from typing import Annotated

import numpy as np
import pydantic
import tensorflow as tf

from tfseq.tables.schema import TokenAxis
from tfseq.tables.tokens import Tokens
from tfseq.tokenizers import Tokenizer
from tfseq.transforms.pieces import IDS, Fault, PieceTransform, draws, token_ids, with_marks


class CorruptSpans(PieceTransform):
    """Puts a sentinel in place of each of some spans, and writes those spans as a target."""

    def __init__(
        self,
        feature: str,
        rate: Annotated[float, pydantic.Field(gt=0, le=0.5)] = 0.15,
        mean_length: Annotated[float, pydantic.Field(ge=1)] = 3.0,
        sentinel: str = "<extra_id_{}>",
        target: str = "target",
    ) -> None:
        self.feature, self.adds = feature, (target,)
        self._rate, self._mean_length, self._sentinel = rate, mean_length, sentinel

    def axis_of_pieces(self, axis: TokenAxis, tokenizer: Tokenizer, fault: Fault) -> TokenAxis:
        assert axis.limit, "the config asks for a max_length"
        room = axis.limit - (axis.bos_id is not None) - (axis.eos_id is not None)
        # By the length of a piece: its masked tokens, and their spans. One token stays as it is.
        lengths = np.arange(2 * room + 2)
        masked = (
            np.round(self._rate * lengths).clip(1).clip(max=(lengths - 1).clip(0)).astype(np.int32)
        )
        spans = np.minimum(np.round(masked / self._mean_length).clip(1), masked).astype(np.int32)
        spans = np.minimum(spans, lengths - masked).astype(np.int32)
        longest = int(np.append(lengths - masked + spans > room, True).argmax()) - 1
        self._masked, self._spans = masked[: longest + 1], spans[: longest + 1]

        names = [
            self._sentinel.replace("{}", str(each)) for each in range(max(self._spans.max(), 1))
        ]
        found = token_ids(tokenizer, names)
        if None in found or len(set(found)) < len(found):
            have = found.index(None) if None in found else 1
            raise fault(
                f"needs {len(names)} sentinels for rows of {axis.limit} tokens, but the vocabulary "
                f"of {self.feature} has {have}, from {names[0]} on. Lower max_length, name others "
                "as its `sentinel`, or build the vocabulary with `tfseq vocab --symbols`."
            )
        self._sentinels = [each for each in found if each is not None]
        self._eos_ids = axis.eos_id, tokenizer.eos_id
        return dataclasses.replace(axis, bos_id=None, eos_id=None, limit=longest)

    def longest(self, sequence: str) -> int:
        return int((self._masked + self._spans).max()) + 1

    def __call__(
        self, pieces: Tokens, ends_text: tf.Tensor, seeds: tf.Tensor, is_chosen: tf.Tensor
    ) -> dict[str, Tokens]:
        most, lengths = len(self._sentinels), pieces.lengths
        masked, spans = tf.gather(self._masked, lengths), tf.gather(self._spans, lengths)
        kept_edges = _edges(lengths - masked, spans, most, seeds, 0)
        masked_edges = _edges(masked, spans, most, seeds, most)
        # Kept and masked spans take turns, a kept one first.
        begins = pieces.starts + kept_edges[:, :-1] + masked_edges[:, :-1]
        turns = pieces.starts + kept_edges[:, 1:] + masked_edges[:, :-1]
        ends = pieces.starts + kept_edges[:, 1:] + masked_edges[:, 1:]

        values, first = with_marks(pieces.fields[IDS], [*self._sentinels, self._eos_ids[1] or 0])
        sentinel = tf.broadcast_to(first + tf.range(most), tf.shape(begins))
        after_sentinel = sentinel + tf.cast(tf.range(most) < spans[:, None], tf.int32)
        eos = tf.fill(tf.shape(pieces.starts), first + most)

        def row(starts: list[tf.Tensor], stops: list[tf.Tensor], eos_id: int | None) -> Tokens:
            starts, stops = (tf.reshape(tf.stack(x, 2), [-1, 2 * most]) for x in (starts, stops))
            last = eos + int(eos_id is not None)
            return Tokens({IDS: values}, tf.concat([starts, eos], 1), tf.concat([stops, last], 1))

        return {
            self.feature: row([begins, sentinel], [turns, after_sentinel], self._eos_ids[0]),
            self.adds[0]: row([sentinel, turns], [after_sentinel, ends], self._eos_ids[1]),
        }


def _edges(totals: tf.Tensor, parts: tf.Tensor, most: int, seeds: tf.Tensor, use: int) -> tf.Tensor:
    """`[rows, most + 1]` edges that cut each total into so many parts. All ways are equally likely.

    Further edges are the total. Floyd's algorithm draws each row's cuts, in a round for each.
    """

    def draw(turn: tf.Tensor, cuts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        highest = totals - parts + turn + 1
        cut = draws(seeds, use + turn, highest) + 1
        cut = tf.where(tf.reduce_any(cuts == cut[:, None], 1), highest, cut)
        is_new = (tf.range(most) == turn) & (turn < parts - 1)[:, None]
        return turn + 1, tf.where(is_new, cut[:, None], cuts)

    unused = tf.tile(totals[:, None], [1, most])
    rounds = tf.reduce_max(tf.concat([[0], parts - 1], 0))
    _, cuts = tf.while_loop(lambda turn, _: turn < rounds, draw, (0, unused))
    return tf.pad(tf.sort(cuts, 1), [[0, 0], [1, 0]])
