"""The BPE model: on bytes or on characters, with byte fallback or an unknown token.

Wherever a token forms, its characters merge just as they would alone. So each token has at most
one last merge that can ever happen, and the token can go by that merge's rank. That is
SentencePiece's form of BPE too, so its kernel, which has a heap, can do the long words.
"""

import functools
import itertools
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather
from tfseq.tokenizers.characters import as_strings, code_points, following, previous
from tfseq.tokenizers.distinct import distinct
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported
from tfseq.tokenizers.huggingface.pre_tokenizers import BYTE_CHARACTERS
from tfseq.tokenizers.huggingface.text import Found, Text, places_of
from tfseq.tokenizers.huggingface.words import Seam
from tfseq.tokenizers.merging import COLUMNS, merge_words, pair_keys, untagged
from tfseq.tokenizers.sentencepiece.kernel import bare_kernel
from tfseq.tokenizers.words import replace_rows, singly

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
_USED_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
# Words are spelled with a code point for each letter of the alphabet, from here to the surrogates.
_FIRST_CODE, _MOST_LETTERS = 0x21, 55_000


class BytePairModel(tf.Module):
    """The alphabet has the tokens of one character, then those that stand in for the others."""

    def __init__(self, spec: Spec, hidden: Collection[str], on_bytes: bool) -> None:
        super().__init__()
        for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
            if spec.get(key):
                raise Unsupported(f"BPE with the {key} {spec[key]!r}")
        vocab, unknown = spec["vocab"], spec.get("unk_token")
        characters = sorted(token for token in vocab if len(token) == 1 and token not in hidden)
        is_complete = on_bytes and {BYTE_CHARACTERS[each] for each in _USED_BYTES} <= {*characters}
        if spec.get("ignore_merges") and not is_complete:
            raise Unsupported("ignore_merges in a model that lacks a token for some byte")
        stand_ins = [] if is_complete else _stand_ins(spec, characters)
        if len(characters) > _MOST_LETTERS:
            raise Unsupported(f"BPE with over {_MOST_LETTERS:,} tokens of one character")
        self._is_complete, self._falls_back = is_complete, len(stand_ins) > 1
        self._has_unknown, self._fuses = stand_ins == [unknown], bool(spec.get("fuse_unk"))
        self._first_stand_in = len(characters)
        self._letter_of = np.full(charsets.CODE_POINTS + 1, -1, np.int32)
        self._letter_of[code_points("".join(characters))] = np.arange(len(characters))
        self._letters = tf.constant(self._letter_of[: ord(max(characters, default="a")) + 2])
        alphabet = np.array([vocab[each] for each in (*characters, *stand_ins)], np.int64)

        self._tokens = np.full(max(vocab.values()) + 1, "", object)
        self._tokens[list(vocab.values())] = list(vocab)
        merges = _read_merges(spec, hidden)
        if np.isin(merges, [vocab[each] for each in stand_ins if len(each) > 1]).any():
            raise Unsupported("BPE that merges its unknown token or its byte tokens")
        self.merges = merges
        widths = np.fromiter(map(len, self._tokens), np.int32)
        widths[alphabet] = 1
        self._widths = tf.constant(widths)
        names = [each for each in vocab if len(each) > 1 and each not in hidden]
        ids = np.array([vocab[each] for each in names], np.int64)
        # It takes most of the time of loading, and a run on prepared ids never needs it.
        takes_whole = bool(spec.get("ignore_merges"))
        self._be_ready = functools.cache(lambda: self._prepare(names, ids, alphabet, takes_whole))

    def _prepare(
        self, names: Sequence[str], ids: np.ndarray, alphabet: np.ndarray, takes_whole: bool
    ) -> None:
        """Merges each token's own letters, and builds the tables from what comes of that."""
        merges, count = self.merges, len(self.merges)
        lengths = np.fromiter(map(len, names), np.int64)
        letters = self._letter_of[code_points("".join(names))]
        is_spelled = (
            np.bincount(np.repeat(np.arange(len(ids)), lengths), letters < 0, len(ids)) == 0
        )
        letters = letters[np.repeat(is_spelled, lengths)]
        ids, lengths = ids[is_spelled], lengths[is_spelled]
        # A piece goes by the rank of the merge that made it, and the letters come after those.
        id_of_piece = np.concatenate([merges[:, 2], alphabet])
        self._first_letter, self._none = count, len(id_of_piece)
        self._ids = tf.constant(id_of_piece, tf.int32)
        last = _last_merges(merges, id_of_piece, letters + count, lengths)
        forms = last >= 0
        ranks = last[forms]
        piece_of_id = np.full(len(self._tokens), -1)
        piece_of_id[ids[forms]], piece_of_id[alphabet] = ranks, count + np.arange(len(alphabet))
        self._ranks = _pair_table(piece_of_id[merges[ranks, :2]], ranks, self._none, tf.int32)

        spelled = (letters + _FIRST_CODE).astype("<i4").tobytes().decode("utf-32-le")
        edges = itertools.pairwise([0, *np.cumsum(lengths).tolist()])
        spellings = np.array([spelled[start:end] for start, end in edges], object)
        alone = [chr(_FIRST_CODE + letter) for letter in range(len(alphabet))]
        whole = forms | takes_whole
        self._whole = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(
                tf.constant([*alone, *spellings[whole]]),
                np.concatenate([alphabet, ids[whole]]).astype(np.int32),
            ),
            -1,
        )
        self._kernel = bare_kernel(
            "BPE", [*alone, *spellings[forms]], [0] * len(alone) + (-ranks).tolist()
        )
        self._kernel_ids = tf.constant(np.concatenate([alphabet, ids[forms]]), tf.int32)

    def __call__(self, text: Text) -> Found:
        with tf.init_scope(), tf.device("CPU"):
            self._be_ready()
        text, ends = self._spelled(text)
        words = text.by_piece(text.codes)
        strings = as_strings(words + _FIRST_CODE)
        firsts, numbers = distinct(strings)
        strings, starts, lengths = (
            gather(each, firsts) for each in (strings, words.row_starts(), words.row_lengths())
        )
        whole = self._whole.lookup(strings)
        is_short, is_long = (whole < 0) & (lengths <= COLUMNS), (whole < 0) & (lengths > COLUMNS)
        short = (tf.cast(tf.boolean_mask(each, is_short), tf.int32) for each in (starts, lengths))
        long = self._kernel.tokenize(tf.boolean_mask(strings, is_long))
        rows = replace_rows(singly(whole), is_short, self._merged(text.codes, *short))
        rows = replace_rows(rows, is_long, long.with_values(gather(self._kernel_ids, long.values)))
        ids = gather(rows, numbers).values
        widths = gather(self._widths, ids)
        return text.tokens(ids, widths)._replace(ends=gather(ends, tf.cumsum(widths) - 1))

    def narrow(self, seam: Seam) -> None:
        seam.require(not self._is_complete)
        seam.require(all(self._letter_of[ord(space)] >= 0 for space in seam.spaces))
        if not self._falls_back:
            seam.avoid(self._letter_of[:-1] < 0)
        pairs = self._tokens[self.merges[:, :2]].tolist()
        seam.avoid(charsets.of(left[-1] for left, right in pairs if right[0] in seam.spaces))

    def _spelled(self, text: Text) -> tuple[Text, tf.Tensor]:
        """The text with the alphabet's numbers for codes, and where each letter ends."""
        letters = gather(self._letters, tf.minimum(text.codes, self._letters.shape[0] - 1))
        if self._falls_back:
            data, places = text.in_bytes()
            known = gather(letters, places)
            kept = places_of((known < 0) | (places != previous(places, -1)))
            letters = gather(tf.where(known < 0, self._first_stand_in + data, known), kept)
            text = text.take(gather(places, kept), letters)
        text, is_unknown = text._replace(codes=letters), letters < 0
        if self._has_unknown:
            text = text._replace(codes=tf.where(is_unknown, self._first_stand_in, letters))
            repeats = is_unknown & previous(is_unknown, False) & ~text.opens() & self._fuses
            return text.keep(~repeats), tf.boolean_mask(
                text.origins, ~following(repeats, False)
            ) + 1
        if not (self._is_complete or self._falls_back):
            text = text.take(places_of(~is_unknown))
        return text, text.origins + 1

    def _merged(self, letters: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.RaggedTensor:
        first = tf.range(tf.size(starts)) * COLUMNS
        tags = tf.ragged.range(first, first + lengths).values
        word, column = untagged(tags)
        pieces = gather(letters, gather(starts, word) + column) + self._first_letter
        merged = merge_words(
            pieces,
            tags,
            tf.size(starts),
            lambda pieces, column: _ranks(self._ranks, pieces, column, self._none),
            self._none,
        )
        return merged.with_values(gather(self._ids, merged.values))


def _stand_ins(spec: Spec, characters: Collection[str]) -> list[str]:
    """The tokens for a character that has none: one for each byte, the unknown one, or none."""
    vocab, unknown = spec["vocab"], spec.get("unk_token")
    if spec.get("byte_fallback") and not vocab.keys().isdisjoint(BYTE_TOKENS):
        needed = [each for each in _USED_BYTES if each >= 0x80 or chr(each) not in characters]
        if missing := [BYTE_TOKENS[each] for each in needed if BYTE_TOKENS[each] not in vocab]:
            raise Unsupported(f"byte_fallback without the token {missing[0]}")
        return [each if each in vocab else BYTE_TOKENS[0x80] for each in BYTE_TOKENS]
    return [] if unknown is None else [unknown]


def _read_merges(spec: Spec, hidden: Collection[str]) -> np.ndarray:
    """A row for each merge, in order: the ids of its two parts, and of what it makes."""
    vocab, pairs = spec["vocab"], spec["merges"]
    if pairs and isinstance(pairs[0], str):
        pairs = [line.split(" ") for line in pairs if not line.startswith("#version")]
    ids = (vocab[each] for left, right in pairs for each in (left, right, left + right))
    merges = np.fromiter(ids, np.int64).reshape(-1, 3)
    merges = merges[~np.isin(merges[:, 2], [vocab[each] for each in hidden if each in vocab])]
    # Of a pair that is listed twice, the later counts.
    _, places = np.unique((merges[:, 0] << 32 | merges[:, 1])[::-1], return_index=True)
    return merges[np.sort(len(merges) - 1 - places)]


def _last_merges(
    merges: np.ndarray, id_of_piece: np.ndarray, pieces: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """For each word, the rank of the merge that leaves it as one token, or -1."""
    none, columns = len(id_of_piece), 2 ** int(lengths.max(initial=1)).bit_length()
    table = _pair_table(merges[:, :2], np.arange(len(merges)), none, tf.int64)
    first, ids = np.arange(len(lengths)) * columns, tf.constant(id_of_piece)
    rows = merge_words(
        tf.constant(pieces, tf.int64),
        tf.ragged.range(first, first + lengths).values,
        len(lengths),
        lambda pieces, column: _ranks(table, gather(ids, pieces), column, none),
        none,
        columns,
    )
    return np.where(rows.row_lengths() == 1, gather(rows.values, rows.row_starts()), -1)


def _pair_table(
    pairs: np.ndarray, ranks: np.ndarray, none: int, dtype: tf.DType
) -> tf.lookup.StaticHashTable:
    # A table cannot be empty.
    keys, values = np.append(pairs[:, 0] << 32 | pairs[:, 1], -1), np.append(ranks, none)
    entries = tf.lookup.KeyValueTensorInitializer(keys, tf.constant(values, dtype))
    return tf.lookup.StaticHashTable(entries, none)


def _ranks(
    table: tf.lookup.StaticHashTable, pieces: tf.Tensor, column: tf.Tensor, none: int
) -> tf.Tensor:
    ranks = table.lookup(pair_keys(pieces))
    return tf.where(tf.roll(column, -1, 0) == 0, tf.constant(none, ranks.dtype), ranks)
