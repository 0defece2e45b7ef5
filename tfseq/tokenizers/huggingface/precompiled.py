"""SentencePiece's table of normalization rules, applied in the reference's own way.

A grapheme of up to five bytes is replaced whole, by the rule for its shortest beginning that has
one. Everywhere else each character is looked up alone.
"""

import base64

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.characters import carry_forward, look_up, previous, rewrite
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Unsupported
from tfseq.tokenizers.huggingface.text import Text, numbered, places_of
from tfseq.tokenizers.huggingface.words import Seam

_MOST_BYTES = 5
# Of the characters in a grapheme, only one can be as short as a byte, CR LF aside.
_MOST_CHARACTERS = 3
_CODE_BITS = 21
_JOINER = 0x200D
_HANGUL = range(0x1100, 0x1200), range(0xA960, 0xA980), range(0xAC00, 0xD800)
_PROPERTIES = (
    *("attached", "prepended", "unattachable"),
    *("picture", "in_picture", "consonant", "linker", "in_conjunct"),
)


class Precompiled(tf.Module):
    def __init__(self, charsmap: str) -> None:
        super().__init__()
        rules = _read_rules(base64.b64decode(charsmap))
        if any(ord(old[0]) in block for old in rules for block in _HANGUL):
            raise Unsupported("a Precompiled normalizer with rules for Hangul syllables or jamo")
        self._changed = charsets.of(old for old in rules if len(old) == 1)
        self._beginnings = charsets.of(old[0] for old in rules)
        # The first text deletes. As an array, `tf.Module` does not search them for variables.
        self._texts = np.array(["", *rules.values()], object)
        keys = [sum(ord(c) << _CODE_BITS * place for place, c in enumerate(old)) for old in rules]
        self._rules = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(
                [-1, *keys], tf.range(len(self._texts)), tf.int64, tf.int32
            ),
            -1,
        )

    def __call__(self, text: Text) -> Text:
        codes = tf.cast(text.codes, tf.int64)
        opens = _opens_grapheme(text)
        grapheme, starts = numbered(opens), places_of(opens)
        lengths = tf.concat([starts, [tf.size(codes, tf.int64)]], 0)[1:] - starts
        tails = sum(tf.cast(codes >= least, tf.int32) for least in (0x80, 0x800, 0x10000))
        sizes = tf.math.segment_sum(1 + tails, grapheme)

        alone = self._rules.lookup(codes)
        # Few graphemes have several characters, so only those are looked at again.
        short = places_of((lengths > 1) & (sizes <= _MOST_BYTES))
        starts, lengths = tf.gather(starts, short), tf.gather(lengths, short)
        whole, key = tf.gather(alone, starts), tf.gather(codes, starts)
        for place in range(1, _MOST_CHARACTERS):
            code = tf.gather(codes, starts + tf.minimum(lengths - 1, place))
            key += tf.bitwise.left_shift(code, _CODE_BITS * place)
            whole = tf.where((whole < 0) & (place < lengths), self._rules.lookup(key), whole)
        starts, lengths, whole = (
            tf.boolean_mask(each, whole >= 0) for each in (starts, lengths, whole)
        )
        members = tf.ragged.range(starts, starts + lengths).values[:, None]
        choices = tf.tensor_scatter_nd_update(alone, members, tf.zeros(tf.size(members), tf.int32))
        choices = tf.tensor_scatter_nd_update(choices, starts[:, None], whole)
        new = rewrite(text.codes, choices, self._texts.tolist())

        # The new characters take the places of the old ones in turn, and then share the last.
        source = row_numbers(new)
        spare = tf.scatter_nd(starts[:, None], lengths - 1, tf.shape(codes, tf.int64))
        turn = tf.range(tf.size(source, tf.int64)) - tf.gather(new.row_splits, source)
        result = text.take(source + tf.minimum(turn, tf.gather(spare, source)), new.values)
        # A piece begins where it did even if its first character went, as Metaspace must know.
        first = tf.gather(carry_forward(text.origins, text.opens()), source)
        return result._replace(origins=tf.where(result.opens(), first, result.origins))

    def narrow(self, seam: Seam) -> None:
        seam.avoid(self._changed | charsets.named("attached") | charsets.named("prepended"))
        seam.require(not seam.is_among(self._beginnings))
        seam.require(not (self._beginnings & charsets.named("prepended")).any())


def _opens_grapheme(text: Text) -> tf.Tensor:
    """Unicode's extended grapheme clusters, but for Hangul and flags, which no rule touches."""
    table = sum(
        charsets.named(name).astype(np.uint8) << bit for bit, name in enumerate(_PROPERTIES)
    )
    flags = look_up(charsets.as_ranges(np.asarray(table)), text.codes)
    has = {
        name: tf.bitwise.bitwise_and(flags, 1 << bit) > 0 for bit, name in enumerate(_PROPERTIES)
    }
    opens, before = text.opens(), previous(text.codes, 0)

    def comes_after(base: tf.Tensor, between: tf.Tensor) -> tf.Tensor:
        return previous(carry_forward(base, opens | ~between), False)

    joins = has["attached"] | previous(has["prepended"], False)
    joins &= ~has["unattachable"] & ~previous(has["unattachable"], False)
    joins |= (before == ord("\r")) & (text.codes == ord("\n"))
    pictured = previous(comes_after(has["picture"], has["in_picture"]), False)
    joins |= has["picture"] & (before == _JOINER) & pictured & ~previous(opens, False)
    linked = comes_after(has["linker"], has["in_conjunct"] & ~has["linker"])
    joins |= has["consonant"] & linked & comes_after(has["consonant"], has["in_conjunct"])
    return opens | ~joins


def _read_rules(charsmap: bytes) -> dict[str, str]:
    """The rules that can apply. The table is a double-array trie, followed by the new texts."""
    size = int.from_bytes(charsmap[:4], "little")
    units = np.frombuffer(charsmap, "<u4", size // 4, 4).astype(np.int64)
    texts = charsmap[4 + size :]
    offsets = (units >> 10) << ((units & 0x200) >> 6)
    labels = np.arange(1, 256)
    rules, keys, nodes = {}, np.zeros((1, 0), np.uint8), offsets[:1]
    for _ in range(_MOST_BYTES):
        children = nodes[:, None] ^ labels
        parent, label = np.nonzero(units[children] & 0x800000FF == labels)
        children = children[parent, label]
        keys = np.column_stack([keys[parent], labels[label].astype(np.uint8)])
        nodes = children ^ offsets[children]
        is_rule = units[children] & 0x100 > 0
        for key, start in zip(keys[is_rule], units[nodes[is_rule]] & 0x7FFFFFFF, strict=True):
            rules[key.tobytes().decode()] = texts[start : texts.index(0, start)].decode()
        keys, nodes = keys[~is_rule], nodes[~is_rule]
    return {old: new for old, new in rules.items() if len(old) <= _MOST_CHARACTERS}
