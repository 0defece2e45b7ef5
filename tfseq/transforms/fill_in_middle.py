"""The transform `fill_in_middle` (Bavarian et al. 2022)."""

import dataclasses
from typing import Annotated

import pydantic
import tensorflow as tf

from tfseq.support.ragged import where
from tfseq.support.randomness import hashes
from tfseq.tables.schema import TokenAxis
from tfseq.tables.tokens import Tokens
from tfseq.tokenizers import Tokenizer
from tfseq.transforms.columns import Probability
from tfseq.transforms.pieces import IDS, Fault, PieceTransform, draws, token_ids, with_marks

_USUAL_SENTINELS = (
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
    ("<PRE>", "<SUF>", "<MID>"),
)
# Room for the tokens that two cuts inside tokens add.
_SPARE_TOKENS = 8
_STEPS = 2**24
_CHOICE, _ORDER, _FIRST_CUT, _SECOND_CUT = range(4)


class FillInMiddle(PieceTransform):
    """Moves the middle of some pieces to their end, after sentinels."""

    def __init__(
        self,
        feature: str,
        rate: Probability = 0.5,
        suffix_first: Probability = 0.5,
        sentinels: Annotated[list[str], pydantic.Field(min_length=3, max_length=3)] | None = None,
    ) -> None:
        self.feature, self._rate, self._suffix_first = feature, rate, suffix_first
        self._names = [sentinels] if sentinels else _USUAL_SENTINELS

    def axis_of_pieces(self, axis: TokenAxis, tokenizer: Tokenizer, fault: Fault) -> TokenAxis:
        assert axis.limit, "the config asks for a max_length"
        found = ([x for x in token_ids(tokenizer, names) if x is not None] for names in self._names)
        sentinels = next((each for each in found if len(each) == 3), None)
        if not sentinels:
            raise fault(
                f"does not find {', '.join(self._names[0])} among the tokens of {self.feature}. "
                "Name three as its `sentinels`, or build the vocabulary with `tfseq vocab "
                "--symbols`."
            )
        if axis.eos_id is None:
            raise fault(f"ends each middle with EOS. Give {self.feature} `eos: true`.")
        self._tokenizer, self._marks = tokenizer, [*sentinels, axis.eos_id]
        # The most tokens in the three parts together.
        self._room = axis.limit - (axis.bos_id is not None) - len(self._marks)
        if self._room < 1:
            raise fault(
                f"has no room beside its sentinels in {axis.limit} tokens. Raise max_length."
            )
        longest = self._room - min(_SPARE_TOKENS, self._room // 8)
        return dataclasses.replace(axis, limit=longest + axis.frame_size)

    def __call__(
        self, pieces: Tokens, ends_text: tf.Tensor, seeds: tf.Tensor, is_chosen: tf.Tensor
    ) -> dict[str, Tokens]:
        is_chosen &= (draws(seeds, _CHOICE, _STEPS) < round(self._rate * _STEPS)) & (
            pieces.lengths > 0
        )
        values, edges = self._parts(pieces, seeds, where(is_chosen))
        values, first = with_marks(values, self._marks)

        # Each of these is the start and the stop of a stretch, for each row.
        prefix, middle, suffix = (edges[:, at : at + 2] for at in range(3))
        nothing = tf.zeros_like(prefix)
        pre, suf, mid, eos = (nothing + first + [at, at + 1] for at in range(4))
        in_order = tf.stack([pre, prefix, suf, suffix, mid, middle, eos], 1)
        turned = tf.stack([pre, suf, suffix, mid, prefix, middle, eos], 1)
        whole = tf.concat([pieces.starts, pieces.stops], 1)
        unchanged = tf.stack([whole, *[nothing] * 5, tf.where(ends_text[:, None], eos, nothing)], 1)
        is_turned = draws(seeds, _ORDER, _STEPS) < round(self._suffix_first * _STEPS)
        rows = tf.where(is_turned[:, None, None], turned, in_order)
        rows = tf.where(is_chosen[:, None, None], rows, unchanged)
        return {self.feature: Tokens({IDS: values}, rows[..., 0], rows[..., 1])}

    def _parts(
        self, pieces: Tokens, seeds: tf.Tensor, chosen: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Flat ids, and for each piece the four places in them between which its parts lie.

        A piece is cut between characters if its parts then spell the same text, and fit. Any other
        is cut between tokens, so that nothing is lost or added.
        """
        ids, tokenizer = pieces.gathered(chosen)[IDS], self._tokenizer
        texts = tokenizer.decode(ids)
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        cuts = _cuts(tf.gather(seeds, chosen), tf.strings.length(texts, "UTF8_CHAR"))
        repeated, starts, stops = tf.repeat(texts, 3), cuts[:, :-1], cuts[:, 1:]
        starts, stops = tf.reshape(starts, [-1]), tf.reshape(stops, [-1])
        # With a space after it, an empty last part begins inside its text, as `substr` demands.
        parts = tokenizer.encode(
            tf.strings.substr(repeated + " ", starts, stops - starts, unit="UTF8_CHAR")
        )
        joined = tf.RaggedTensor.from_row_splits(
            parts.values, parts.row_splits[::3], validate=False
        )
        is_faithful = hashes(tokenizer.encode(texts)) == hashes(ids)
        is_faithful &= (tokenizer.decode(joined) == texts) & (joined.row_lengths() <= self._room)

        own = pieces.fields[IDS]
        splits = tf.size(own) + tf.cast(parts.row_splits, tf.int32)
        anew = tf.gather(splits, 3 * where(is_faithful)[:, None] + tf.range(4))
        edges = pieces.starts + _cuts(seeds, pieces.lengths)
        edges = tf.tensor_scatter_nd_update(
            edges, tf.boolean_mask(chosen, is_faithful)[:, None], anew
        )
        return tf.concat([own, parts.values], 0), edges


def _cuts(seeds: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """For each length: 0, two evenly drawn places in order, and itself."""
    one, other = (draws(seeds, use, lengths + 1) for use in (_FIRST_CUT, _SECOND_CUT))
    inner = [tf.minimum(one, other), tf.maximum(one, other)]
    return tf.stack([tf.zeros_like(lengths), *inner, lengths], 1)
