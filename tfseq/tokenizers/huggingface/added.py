"""Added tokens, which are cut out of the text before the model sees it."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfseq.tokenizers.characters import as_strings, carry_forward, previous
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Unsupported
from tfseq.tokenizers.huggingface.patterns import search
from tfseq.tokenizers.huggingface.text import Found, Lead, Text, numbered, places_of
from tfseq.tokenizers.huggingface.vocabulary import AddedToken
from tfseq.tokenizers.huggingface.words import Seam


class TokenFinder(tf.Module):
    """Finds the leftmost, longest tokens. A special one stays text, but hides those within it."""

    def __init__(self, by_text: Mapping[str, AddedToken]) -> None:
        super().__init__()
        plain = {text: token for text, token in by_text.items() if not token.special}
        if "" in by_text:
            raise Unsupported(
                f"the added token {by_text[''].content!r}, which normalizes to nothing"
            )
        self._strips = any(token.lstrip or token.rstrip for token in plain.values())
        if any(token.rstrip for token in plain.values()) and any(t[0].isspace() for t in plain):
            raise Unsupported("rstrip on an added token, while another begins with whitespace")
        self._regex = "|".join(map(charsets.escaped, sorted(by_text, key=len, reverse=True)))
        self._texts = frozenset(by_text)
        self._last_characters = "".join(text[-1] for text in plain)
        # Tokens are numbered from 1, and 0 stands for none.
        self._ids, self._lstrips, self._rstrips = (
            tf.constant([none, *(getattr(token, key) for token in plain.values())])
            for key, none in (("id", -1), ("lstrip", False), ("rstrip", False))
        )
        self._numbers = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(list(plain), tf.range(len(plain)) + 1), 0
        )

    def __call__(self, text: Text, tokenize: Callable[[Text], Found]) -> Found:
        """The added tokens, among those that `tokenize` makes of the text between them."""
        number, begins = self._find(text)
        opens = text.opens()
        # Each token, and each stretch between tokens, becomes a row.
        opens_row = opens | begins | (number != previous(number, 0))
        rows, firsts = numbered(opens_row), places_of(opens_row)
        old_rows = tf.gather(text.rows, firsts)
        leads = tf.where(tf.gather(opens, firsts), tf.gather(text.leads, old_rows), int(Lead.TOKEN))
        text = Text(text.codes, text.origins, rows, rows, leads)
        others = tokenize(text.keep(number == 0))

        matched = text.keep(number > 0)
        spans = matched.by_piece(tf.boolean_mask(number, number > 0))
        ids = tf.gather(self._ids, tf.gather(spans.values, spans.row_starts()))
        own = matched.tokens(ids, tf.cast(spans.row_lengths(), tf.int32))
        places = [
            tf.range(tf.size(one.rows)) + tf.searchsorted(other.rows, one.rows)
            for one, other in ((own, others), (others, own))
        ]
        order = tf.math.invert_permutation(tf.concat(places, 0))
        found = Found(
            *(tf.gather(tf.concat(pair, 0), order) for pair in zip(own, others, strict=True))
        )
        return found._replace(rows=tf.gather(old_rows, found.rows))

    def narrow(self, seam: Seam) -> None:
        inner = (a for t in self._texts for a, b in zip(t, t[1:], strict=False) if b in seam.spaces)
        seam.avoid(charsets.of([*self._last_characters, *inner]))

    def _find(self, text: Text) -> tuple[tf.Tensor, tf.Tensor]:
        """For each character, the number of its token, and whether that begins here."""
        found = search(text.by_piece(text.codes), self._regex)
        match = tf.where(found.inside, numbered(found.begins()) + 1, 0)
        matched = text._replace(pieces=match).keep(found.inside)
        numbers = tf.pad(
            self._numbers.lookup(as_strings(matched.by_piece(matched.codes))), [[1, 0]]
        )
        match = tf.where(tf.gather(numbers, match) > 0, match, 0)
        if self._strips:
            stops = (match > 0) | ~charsets.holds(charsets.named("whitespace"), text.codes)
            left = carry_forward(match, stops | text.opens())
            right = carry_forward(match[::-1], (stops | text.closes())[::-1])[::-1]
            match = tf.where(tf.gather(self._lstrips, tf.gather(numbers, right)), right, match)
            match = tf.where(tf.gather(self._rstrips, tf.gather(numbers, left)), left, match)
        return tf.gather(numbers, match), match != previous(match, 0)
