"""Cuts words into pieces by BPE codes, and gives the pieces their markers.

Each word is laid out as its code points, with `END` after them. A piece is then known by its
width alone, so letters that the codes have never seen need no special care.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather, masked, row_numbers
from tfseq.support.randomness import mixed
from tfseq.tokenizers.base import fingerprint
from tfseq.tokenizers.characters import as_strings, following, previous
from tfseq.tokenizers.codes.files import END, Codes
from tfseq.tokenizers.merging import merge_words, pair_keys, untagged
from tfseq.tokenizers.sampling.letters import paired, table_of
from tfseq.tokenizers.words import regroup, replace_rows, singly

_COLUMNS = 2**32
# A word takes a round for each merge, so a longer one is first cut where no merge can reach.
_LONGEST_WORD = 256
_DRAWS = 2**62
# Whether a piece has the marker before it; whether it ends its word; and if so, has the marker too.
_PLACES = [
    (x, *end) for x in (False, True) for end in ((False, False), (True, False), (True, True))
]


class MarkedWords(NamedTuple):
    """Texts to cut, and whether each has the marker before it and after it."""

    texts: tf.Tensor
    leads: tf.Tensor
    trails: tf.Tensor

    @classmethod
    def plain(cls, texts: tf.Tensor) -> "MarkedWords":
        return cls(texts, tf.zeros_like(texts, tf.bool), tf.zeros_like(texts, tf.bool))


@dataclasses.dataclass(frozen=True)
class Dialect:
    """What the tools that read such codes do differently."""

    marker: str
    # OpenNMT merges any two pieces that spell a merge's result, and makes one merge at a time.
    merges_by_text: bool = False
    # Tells for the words' code points which of them belong to the letter before.
    continues_letter: Callable[[tf.RaggedTensor], tf.Tensor] | None = None
    # A pattern that finds where that may happen.
    continuing: str | None = None
    # Takes the markers off tokens that have some already.
    words_of: Callable[[tf.Tensor], MarkedWords] = MarkedWords.plain
    # A pattern for the tokens that stay whole.
    whole: str | None = None


class MergeDropout(NamedTuple):
    rate: float
    # One for each token.
    seeds: tf.Tensor


class _Pieces(NamedTuple):
    """By word, their texts without `END`; and where each starts among all code points."""

    texts: tf.RaggedTensor
    starts: tf.Tensor


class Segmenter(tf.Module):
    """With `allowed`, any piece that is not among those is taken apart again, merge by merge."""

    def __init__(self, codes: Codes, dialect: Dialect, allowed: Collection[str] | None) -> None:
        super().__init__()
        self.fingerprint = fingerprint(codes, sorted(allowed) if allowed else None)
        self._joins_end, self._dialect = codes.joins_end, dialect
        pairs = list(dict.fromkeys(codes.pairs))
        if dialect.merges_by_text:
            pairs = list(_first_by_result(pairs).values())
        symbols = list(
            dict.fromkeys(x for left, right in pairs for x in (left, right, left + right))
        )
        if dialect.continuing:
            # A letter of several code points may be one side of a merge, and yet in no code.
            with_marks = filter(re.compile(dialect.continuing).search, symbols)
            sides = (y for x in with_marks for at in range(1, len(x)) for y in (x[:at], x[at:]))
            symbols = list(dict.fromkeys([*symbols, *sides]))
        number = {symbol: at for at, symbol in enumerate(symbols)}
        self._symbols = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(symbols, tf.range(len(symbols))), len(symbols)
        )
        merges = [(*x, rank) for rank, pair in enumerate(pairs) for x in self._ways(pair, number)]
        self._ranks = table_of({number[a] << 32 | number[b]: rank for a, b, rank in merges})

        # A piece goes by the rank of its merge. Letters follow those, and then unknown widths.
        results = [number[left + right] for left, right in pairs]
        self._none, self._unknown = len(pairs), len(symbols)
        self._symbol_of = tf.constant([*results, *range(len(symbols) + 1)], tf.int64)
        self._widths = tf.constant([*map(len, symbols), 0], tf.int64)
        inner = {ord(a) << 32 | ord(b) for each in symbols for a, b in itertools.pairwise(each)}
        self._neighbours = table_of(dict.fromkeys(inner, 0))

        # One merge at a time comes to the same as all at once, unless its result merges earlier.
        first_use = {x: rank for *parts, rank in reversed(merges) for x in parts}
        is_late = [first_use.get(a + b, len(pairs)) < rank for rank, (a, b) in enumerate(pairs)]
        self._at_once = tf.constant([*(not (x and dialect.merges_by_text) for x in is_late), False])
        self._parts = self._parts_of(codes, symbols, allowed) if allowed else None

    def __call__(
        self, tokens: tf.RaggedTensor, dropout: MergeDropout | None = None
    ) -> tf.RaggedTensor:
        """Puts its pieces in the place of each token. No token may be empty."""
        flat, words_of = tokens.values, self._dialect.words_of
        if not self._dialect.whole:
            return regroup(self._cut(words_of(flat), dropout), tokens.row_splits)
        is_cut = ~tf.strings.regex_full_match(flat, self._dialect.whole)
        if dropout:
            dropout = dropout._replace(seeds=tf.boolean_mask(dropout.seeds, is_cut))
        pieces = self._cut(words_of(tf.boolean_mask(flat, is_cut)), dropout)
        return regroup(replace_rows(singly(flat), is_cut, pieces), tokens.row_splits)

    def _cut(self, words: MarkedWords, dropout: MergeDropout | None) -> tf.RaggedTensor:
        codes = tf.strings.unicode_decode(words.texts + END, "UTF-8")
        letters = self._letters(codes)
        starts = tf.cumsum(self._merged(codes, letters, dropout), exclusive=True)
        pieces = _pieces(codes, starts)
        # In version 0.1, END may be left over as a piece of its own.
        is_real = pieces.texts.values != ""
        pieces = _Pieces(masked(pieces.texts, is_real), tf.boolean_mask(starts, is_real))
        if self._parts is not None:
            pieces = _pieces(codes, self._restricted(pieces, words, letters))
        is_first, is_last = _are_first(pieces.texts), _are_last(pieces.texts)
        leads, trails = (gather(x, row_numbers(pieces.texts)) for x in words[1:])
        marks = ["", self._dialect.marker]
        before, after = (
            gather(marks, tf.cast(x, tf.int32)) for x in (is_first & leads, ~is_last | trails)
        )
        shown = pieces.texts.with_values(tf.strings.join([before, pieces.texts.values, after]))
        # Undoing a merge with END alone leaves an empty last piece, as it does in those tools.
        return masked(shown, pieces.texts.values != "")

    def _ways(self, pair: tuple[str, str], known: Collection[str]) -> Iterator[tuple[str, str]]:
        """The pairs of symbols that count as this one."""
        if not self._dialect.merges_by_text:
            yield pair
            return
        whole = "".join(pair)
        for cut in range(1, len(whole)):
            if whole[:cut] in known and whole[cut:] in known:
                yield whole[:cut], whole[cut:]

    def _letters(self, codes: tf.RaggedTensor) -> tf.RaggedTensor:
        """For each word, where each of its first pieces starts among all code points."""
        ends = gather(codes.row_limits(), row_numbers(codes))
        left = ends - tf.range(tf.size(ends, tf.int64)) - len(END)
        opens = left > 0
        if self._dialect.continues_letter:
            opens &= ~self._dialect.continues_letter(codes)
        if not self._joins_end:
            opens |= left == 0
        return _by_word(codes, tf.where(opens)[:, 0])

    def _merged(
        self, codes: tf.RaggedTensor, letters: tf.RaggedTensor, dropout: MergeDropout | None
    ) -> tf.Tensor:
        """The widths of all pieces that are left after the merges."""
        starts, word = letters.values, row_numbers(letters)
        spelled = tf.RaggedTensor.from_row_starts(codes.values, starts, validate=False)
        symbols = tf.cast(self._symbols.lookup(as_strings(spelled)), tf.int64)
        pieces = self._none + symbols
        pieces = tf.where(symbols == self._unknown, pieces + spelled.row_lengths(), pieces)

        in_long = tf.where(gather(letters.row_lengths() > _LONGEST_WORD, word))
        at = tf.gather_nd(starts, in_long)
        around = paired(*(gather(codes.values, x) for x in (tf.maximum(at - 1, 0), at)))
        is_seam = tf.scatter_nd(in_long, self._neighbours.lookup(around), tf.shape(word, tf.int64))
        opens = _are_first(letters) | (is_seam < 0)
        if dropout:
            opens |= tf.ragged.range(letters.row_lengths()).values % _LONGEST_WORD == 0
        firsts = tf.where(opens)[:, 0]
        part = tf.cumsum(tf.cast(opens, tf.int64)) - 1
        tags = part * _COLUMNS + tf.range(tf.size(part, tf.int64)) - gather(firsts, part)

        def is_skipped(turn: tf.Tensor, tags: tf.Tensor) -> tf.Tensor:
            assert dropout
            own, column = untagged(tags, _COLUMNS)
            first = gather(firsts, own)
            its_word = gather(word, first)
            column += first - gather(letters.row_splits, its_word)
            draws = mixed(gather(dropout.seeds, its_word), column, tf.fill(tf.shape(tags), turn))
            return draws < round(dropout.rate * _DRAWS)

        pieces = merge_words(
            pieces,
            tags,
            tf.size(firsts),
            self._ranks_of,
            self._none,
            _COLUMNS,
            at_once=None if dropout and self._dialect.merges_by_text else self._at_once,
            is_skipped=is_skipped if dropout else None,
        ).values
        unknown_width = pieces - self._none - self._unknown
        return gather(self._widths, self._symbols_of(pieces)) + tf.maximum(unknown_width, 0)

    def _symbols_of(self, pieces: tf.Tensor) -> tf.Tensor:
        return gather(self._symbol_of, tf.minimum(pieces, self._none + self._unknown))

    def _ranks_of(self, pieces: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        ranks = self._ranks.lookup(pair_keys(self._symbols_of(pieces)))
        is_none = (ranks < 0) | (tf.roll(column, -1, 0) == 0)
        return tf.cast(tf.where(is_none, self._none, ranks), tf.int64)

    def _parts_of(
        self, codes: Codes, symbols: list[str], allowed: Collection[str]
    ) -> tf.RaggedTensor:
        """For each symbol in each of its `_PLACES`, where its allowed parts start in it."""
        marker, pairs = self._dialect.marker, codes.pairs
        if not self._dialect.merges_by_text:
            # subword-nmt undoes a pair that is listed twice as if it stood at its last place.
            pairs = list(dict.fromkeys(reversed(pairs)))[::-1]
        made_of = _first_by_result(pairs)

        def starts(symbol: str, leads: bool, is_last: bool, trails: bool) -> list[int]:
            found, waiting = [], [(0, symbol, is_last)]
            while waiting:
                start, own, ends = waiting.pop()
                text = own.removesuffix(END) if ends else own
                shown = marker * (leads and not start) + text + marker * (trails or not ends)
                if shown in allowed or own not in made_of or not text:
                    found.append(start)
                else:
                    left, right = made_of[own]
                    waiting += [(start + len(left), right, ends), (start, left, False)]
            return found

        rows = [starts(symbol, *place) for symbol in (*symbols, "") for place in _PLACES]
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
        return tf.RaggedTensor.from_row_lengths(values, list(map(len, rows)), validate=False)

    def _restricted(
        self, pieces: _Pieces, words: MarkedWords, letters: tf.RaggedTensor
    ) -> tf.Tensor:
        """The starts of the pieces, once those that are not allowed have been taken apart."""
        texts, starts = pieces
        word, is_last = row_numbers(texts), _are_last(texts)
        symbols = self._symbols.lookup(texts.values + tf.where(is_last, END, ""))
        if not self._dialect.merges_by_text:
            # subword-nmt leaves a word of one letter as it is.
            is_lone = gather(letters.row_lengths() == 1 + int(not self._joins_end), word)
            symbols = tf.where(is_lone, self._unknown, symbols)
        leads = _are_first(texts) & gather(words.leads, word)
        trails = is_last & gather(words.trails, word)
        place = (
            3 * tf.cast(leads, tf.int32) + tf.cast(is_last, tf.int32) + tf.cast(trails, tf.int32)
        )
        parts = gather(self._parts, symbols * len(_PLACES) + place)
        return parts.values + gather(starts, row_numbers(parts))


def _pieces(codes: tf.RaggedTensor, starts: tf.Tensor) -> _Pieces:
    by_word = _by_word(codes, starts)
    text_ends = gather(codes.row_limits(), row_numbers(by_word)) - len(END)
    stops = tf.minimum(following(starts, tf.int64.max), text_ends)
    spans = tf.ragged.range(tf.minimum(starts, stops), stops)
    texts = as_strings(spans.with_values(gather(codes.values, spans.values)))
    return _Pieces(by_word.with_values(texts), starts)


def _by_word(codes: tf.RaggedTensor, starts: tf.Tensor) -> tf.RaggedTensor:
    splits = tf.searchsorted(starts, codes.row_splits, out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(starts, splits, validate=False)


def _are_first(rows: tf.RaggedTensor) -> tf.Tensor:
    row = row_numbers(rows)
    return row != previous(row, -1)


def _are_last(rows: tf.RaggedTensor) -> tf.Tensor:
    row = row_numbers(rows)
    return row != following(row, -1)


def _first_by_result(pairs: list[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for pair in pairs:
        found.setdefault("".join(pair), pair)
    return found
