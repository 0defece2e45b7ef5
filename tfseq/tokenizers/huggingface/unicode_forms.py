"""NFC, NFD, NFKC and NFKD, in the reference's version of Unicode, and with its offsets.

A character's normalization never changes once it is assigned. So Python's tables serve, for
those characters that the reference knows.
"""

import functools
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.characters import following, look_up, previous, substitute
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.text import Text, numbered, places_of
from tfseq.tokenizers.huggingface.words import Seam


class _Tables(NamedTuple):
    decompositions: dict[str, str]
    # The canonical combining class of each code point.
    classes: np.ndarray
    # What each pair of characters composes to.
    pairs: dict[tuple[str, str], str]
    # The characters that the form changes, or that can change what stands before them.
    active: np.ndarray


class NormalForm(tf.Module):
    def __init__(self, form: str) -> None:
        super().__init__()
        self._form = form
        if pairs := _tables(form).pairs:
            keys = [ord(first) << 32 | ord(second) for first, second in pairs]
            self._composites = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(
                    keys, list(map(ord, pairs.values())), tf.int64, tf.int32
                ),
                -1,
            )

    def __call__(self, text: Text) -> Text:
        tables = _tables(self._form)
        is_active = charsets.holds(tables.active, text.codes)
        parts = substitute(
            text.codes, tables.decompositions, is_active | following(is_active, False)
        )
        source = row_numbers(parts)
        new = text.take(source, parts.values)
        # The reference hands out the old places in order, as many to a character as it used up.
        used = tf.cast(source != previous(source, -1), tf.int32)
        order = self._canonical_order(new)
        new, used = new._replace(codes=tf.gather(new.codes, order)), tf.gather(used, order)
        if tables.pairs:
            new, used = self._composed(new, used)
        places = tf.cumsum(used) - tf.maximum(used, 1)
        return new._replace(origins=tf.gather(text.origins, tf.maximum(places, 0)))

    def narrow(self, seam: Seam) -> None:
        seam.avoid_changed(_tables(self._form).active)

    def _classes(self, text: Text) -> tf.Tensor:
        return look_up(charsets.as_ranges(_tables(self._form).classes), text.codes)

    def _canonical_order(self, text: Text) -> tf.Tensor:
        classes = self._classes(text)
        marks = places_of(classes > 0)
        run = tf.gather(numbered((classes == 0) | text.opens()), marks)
        keys = tf.cast(run, tf.int64) * 256 + tf.cast(tf.gather(classes, marks), tf.int64)
        in_order = tf.gather(marks, tf.math.top_k(-keys, tf.size(keys)).indices)
        return tf.tensor_scatter_nd_update(
            tf.range(tf.size(classes, tf.int64)), marks[:, None], in_order
        )

    def _composed(self, text: Text, used: tf.Tensor) -> tuple[Text, tf.Tensor]:
        """In each round a letter takes in the first character that it can: three at most."""
        seconds = charsets.of(second for _, second in _tables(self._form).pairs)

        def compose_once(_: tf.Tensor, text: Text, used: tf.Tensor) -> tuple:
            classes, opens = self._classes(text), text.opens()
            before = previous(classes, 0)
            is_free = ~opens & ((before == 0) | (before < classes))
            second = places_of(is_free & charsets.holds(seconds, text.codes))
            # A mark that opens a piece stands in for a letter. It is the first of no pair.
            is_base = (classes == 0) | opens
            first = tf.gather(places_of(is_base), tf.gather(numbered(is_base), second - 1))
            left, right = (
                tf.cast(tf.gather(text.codes, each), tf.int64) for each in (first, second)
            )
            made = self._composites.lookup(tf.bitwise.left_shift(left, 32) + right)
            fits = places_of(made >= 0)
            owners = tf.gather(first, fits)
            chosen = tf.boolean_mask(fits, owners != previous(owners, -1))
            first, second, made = (tf.gather(each, chosen) for each in (first, second, made))
            codes = tf.tensor_scatter_nd_update(text.codes, first[:, None], made)
            codes = tf.tensor_scatter_nd_update(codes, second[:, None], -tf.ones_like(made))
            used = tf.tensor_scatter_nd_add(used, first[:, None], tf.gather(used, second))
            kept = places_of(codes >= 0)
            return tf.size(made) > 0, text._replace(codes=codes).take(kept), tf.gather(used, kept)

        vector = tf.TensorShape([None])
        _, text, used = tf.while_loop(
            lambda goes_on, *_: goes_on,
            compose_once,
            (True, text, used),
            (tf.TensorShape([]), Text(*[vector] * len(text)), vector),
        )
        return text, used


@functools.cache
def _tables(form: Any) -> _Tables:
    known = [chr(code) for code in np.flatnonzero(charsets.named("normalized"))]
    apart: Any = form[:-1] + "D"
    decompositions = {
        old: new for old in known if (new := unicodedata.normalize(apart, old)) != old
    }
    classes = np.zeros(charsets.CODE_POINTS, np.uint8)
    classes[list(map(ord, known))] = list(map(unicodedata.combining, known))
    stable = {each for each in decompositions if unicodedata.is_normalized(form, each)}
    pairs = {_as_pair(each): each for each in sorted(stable)}
    active = charsets.of([*decompositions.keys() - stable, *(pair[1] for pair in pairs)])
    return _Tables(decompositions, classes, pairs, active | (classes > 0))


def _as_pair(composite: str) -> tuple[str, str]:
    apart = unicodedata.normalize("NFD", composite)
    return unicodedata.normalize("NFC", apart[:-1]), apart[-1]
