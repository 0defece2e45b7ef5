"""The stages around a transform that rewrites the pieces of a text."""

import numpy as np
import tensorflow as tf

from tfseq.rows.cutting import spanned_tokens
from tfseq.rows.tokenizing import ids_column
from tfseq.support.hashing import digest
from tfseq.support.randomness import PASS, mixed, random_numbers
from tfseq.tables import keys
from tfseq.tables.schema import Schema, TokenAxis, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tables.tokens import Tokens, joined_tokens
from tfseq.transforms.pieces import IDS, PieceTransform
from tfseq.transforms.step import PlacedTransform


class ChangeAxis(Stage):
    """Has the later stages cut a feature otherwise."""

    def __init__(self, axis: TokenAxis) -> None:
        self.axes = [axis]

    def __call__(self, table: Table) -> Table:
        return table


class RewritePieces(Stage):
    """Takes the place of `Frame` for one feature. Its rows keep to the feature's limit.

    Attributes:
      before: The stage that has to come before the feature is cut.
    """

    def __init__(self, placed: PlacedTransform, schema: Schema, seed: int | None) -> None:
        """Without a seed, as outside training, every pass is alike."""
        plugin, self._spans = placed.plugin, placed.spans
        self._transform: PieceTransform = plugin.make()
        self.name = self._transform.feature
        self._axis, on_axis = schema.axes[self.name], schema.on(self.name)
        tokenizer = on_axis[self._axis.columns.ids].tokenizer
        assert tokenizer, "the config asks for a plain text"
        if others := [each.key for name, each in on_axis.items() if name != self._axis.columns.ids]:
            raise plugin.fault(f"would part {self.name}'s tokens from {others[0]}. Remove either.")
        with tf.init_scope():
            self.before = ChangeAxis(
                self._transform.axis_of_pieces(self._axis, tokenizer, plugin.fault)
            )
        self._varies = seed is not None
        self._key = seed or 0, int(digest([plugin.short_name, self.name])[:12], 16)
        self.fingerprint = [plugin.cache_key, placed.spans]
        self.writes = {columns_on(x).ids: ids_column(x, tokenizer) for x in self._transform.adds}
        self.axes = [self._axis, *map(self._added_axis, self._transform.adds)]

    def _added_axis(self, name: str) -> TokenAxis:
        limit, own = self._transform.longest(name), self._axis
        pad_to, width = own.pad_to and limit, own.packed_width and limit
        length = keys.keys_of(name).length
        return TokenAxis(name, limit=limit, pad_to=pad_to, packed_width=width, length_key=length)

    def __call__(self, table: Table) -> Table:
        rows, cut = table.rows, table.schema.axes[self.name]
        span, pieces = rows.spans[self.name], spanned_tokens(table, cut)
        index = tf.gather(table[keys.INDEX], rows.example)
        passes = tf.zeros_like(index)
        if self._varies:
            passes = tf.gather(table[PASS], rows.example)
        is_chosen = tf.ones_like(index, tf.bool)
        if self._spans is not None:
            edges = np.ravel(self._spans).astype(np.int64)
            is_chosen = tf.searchsorted(edges, index, side="right") % 2 == 1
        rewritten = self._transform(
            pieces._replace(fields={IDS: pieces.fields[keys.keys_of(self.name).ids]}),
            (span.stop - span.start > pieces.lengths) | (not cut.closes),
            random_numbers(self._key, mixed(passes, index, span.start)),
            is_chosen,
        )
        if self._axis.bos_id is not None:
            bos = Tokens.marks({IDS: tf.constant([self._axis.bos_id])}, tf.ones_like(rows.example))
            rewritten[self.name] = joined_tokens([bos, rewritten[self.name]], {})
        tokens = {
            name: each._replace(fields={keys.keys_of(name).ids: each.fields[IDS]})
            for name, each in rewritten.items()
        }
        return table.with_rows(rows._replace(tokens=rows.tokens | tokens))
