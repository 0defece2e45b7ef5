"""A SentencePiece model file: reading it, restricting it, and the shortcuts that it allows."""

from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from tfseq.errors import DataError, VocabularyError
from tfseq.support.files import read_bytes
from tfseq.tokenizers.markers import SPACER
from tfseq.tokenizers.vocabulary import read_entries, require_file

# The class is made at import time, so type checkers cannot see it.
Model: Any = vars(sentencepiece_model_pb2)["ModelProto"]
_Piece = Model.SentencePiece
_NMT_RULES = ("nmt_nfkc", "nmt_nfkc_cf")
# None of these has a rule that looks across a space.
_STANDARD_RULES = (*_NMT_RULES, "nfkc", "nfkc_cf", "identity")
# Marks the models that tfseq builds. Going word by word breaks a few ties otherwise, so any other
# model that keeps its spaces goes line by line, and has the ids that it always had.
BY_WORD = "tfseq: by word"
# The size of a trie, its root, 255 unused nodes, and no texts. Without one, a kernel logs a line.
NO_RULES = np.array([1024, 1 << 10, *[0] * 256], "<u4").tobytes()


def read_model(path: str) -> Model:
    require_file(path)
    try:
        content = read_bytes(path)
        SentencePieceProcessor().LoadFromSerializedProto(content)
    except DataError as error:
        raise VocabularyError(f"Cannot read {error}") from None
    except (RuntimeError, ValueError):
        raise VocabularyError(
            f"{path} is not a SentencePiece model. Name the binary .model file, not the .vocab "
            "list, or build one with `tfseq vocab`."
        ) from None
    return Model.FromString(content)


def restrict(model: Model, path: str, threshold: int) -> None:
    """Marks as unused the pieces of several characters that the list has too rarely."""
    counts = _read_counts(path, threshold)
    known = counts.keys() & {piece.piece for piece in model.pieces}
    if len(known) < sum(len(piece) > 1 for piece in counts) / 2:
        raise VocabularyError(
            f"{path}: only {len(known):,} of its {len(counts):,} entries are pieces of the model, "
            "so words would shatter into characters. Build it with `tfseq vocab`."
        )
    longer = [each for each in model.pieces if each.type == _Piece.NORMAL and len(each.piece) > 1]
    unused = [piece for piece in longer if counts.get(piece.piece, -1) < threshold]
    if longer and len(unused) == len(longer):
        raise VocabularyError(
            f"{path}: no piece of several characters has a count of {threshold} or more, so "
            "words would shatter into characters. Lower vocabulary_threshold."
        )
    for piece in unused:
        piece.type = _Piece.UNUSED


def _read_counts(path: str, threshold: int) -> dict[str, int]:
    counts = {}
    for number, (piece, *rest) in enumerate(read_entries(path), 1):
        count = " ".join(rest)
        if not count and threshold > 1:
            raise VocabularyError(
                f"{path}:{number}: {piece[:80]!r} has no count, so vocabulary_threshold "
                f"{threshold} would shatter words into characters. Remove the threshold, or "
                "build a list with counts with `tfseq vocab`."
            )
        if count and not (count.isdecimal() and len(count) < 20):
            raise VocabularyError(
                f"{path}:{number}: found {count[:80]!r}, which is not a count. The scores of a "
                ".vocab file would shatter words into characters. Build a list of pieces and "
                "counts with `tfseq vocab`."
            )
        counts[piece] = int(count or 1)
    return counts


def keeps_words_apart(model: Model) -> bool:
    """Whether a line's pieces are those of its words, each tokenized alone.

    If the model keeps all spaces, that holds for a line with single spaces between its words.
    """
    rules, trainer = model.normalizer_spec, model.trainer_spec
    others = [each for each in model.pieces if each.piece.strip(SPACER)]
    return (
        rules.name in _STANDARD_RULES
        and rules.add_dummy_prefix
        and (rules.remove_extra_whitespaces or trainer.model_prefix == BY_WORD)
        and rules.escape_whitespaces
        and not trainer.treat_whitespace_as_suffix
        and (trainer.model_type == trainer.BPE or _is_whole_unigram(model))
        # Without this piece, runs of unknown characters would merge across a space.
        and any(each.piece == SPACER and each.type == _Piece.NORMAL for each in model.pieces)
        and not any(map(_spans_words, model.pieces if rules.remove_extra_whitespaces else others))
    )


def _spans_words(piece: Any) -> bool:
    return SPACER in piece.piece[1:] or " " in piece.piece


def user_symbols(model: Model) -> list[str]:
    return [each.piece for each in model.pieces if each.type == _Piece.USER_DEFINED]


def _is_whole_unigram(model: Model) -> bool:
    """Rounding along the whole line breaks ties, as of 0|00 and 00|0. Restriction makes many."""
    is_restricted = any(piece.type == _Piece.UNUSED for piece in model.pieces)
    return model.trainer_spec.model_type == model.trainer_spec.UNIGRAM and not is_restricted


def tidies_spaces(model: Model) -> bool:
    """Whether all whitespace, and a literal ▁, becomes spaces, of which the extra ones go."""
    rules = model.normalizer_spec
    return rules.name in _NMT_RULES and rules.remove_extra_whitespaces


def with_byte_fallback(model: Model) -> bytes:
    """The model with a piece for each byte after its own, unless it has their names already."""
    names = [f"<0x{byte:02X}>" for byte in range(256)]
    copy = Model.FromString(model.SerializeToString())
    copy.normalizer_spec.precompiled_charsmap = (
        copy.normalizer_spec.precompiled_charsmap or NO_RULES
    )
    if set(names).isdisjoint(piece.piece for piece in model.pieces):
        copy.trainer_spec.byte_fallback = True
        copy.pieces.extend(_Piece(piece=name, type=_Piece.BYTE) for name in names)
        # Older files may hold self-test samples, which would now fail and stop the load.
        copy.DiscardUnknownFields()
    return copy.SerializeToString()


def for_fast_kernel(model: Model) -> bytes | None:
    """The model in a form that the fast kernel gets right, if there is one.

    That is for words of known characters that hold no user symbol.
    """
    is_own = model.trainer_spec.model_prefix == BY_WORD and model.normalizer_spec.name == "identity"
    is_tidy = tidies_spaces(model) and not user_symbols(model)
    if not (_is_whole_unigram(model) and (is_tidy or is_own)):
        return None
    copy = Model.FromString(model.SerializeToString())
    for piece in copy.pieces:
        # It passes over control pieces, so that text cannot spell a byte's name.
        if piece.type in (_Piece.BYTE, _Piece.USER_DEFINED):
            piece.type = _Piece.CONTROL
        piece.piece = piece.piece.replace(SPACER, " ")
    # With spaces in its pieces, the kernel saves the pass that turns each space into ▁.
    copy.normalizer_spec.escape_whitespaces = False
    if is_own:
        copy.normalizer_spec.precompiled_charsmap = NO_RULES
    return copy.SerializeToString()


def ranked_merges(model: Model) -> list[str] | None:
    """A BPE model's pieces, the first to merge first, if that order alone decides a word's."""
    normal = [piece for piece in model.pieces if piece.type == _Piece.NORMAL]
    scores = [piece.score for piece in normal if len(piece.piece) > 1]
    if (
        model.trainer_spec.model_type != model.trainer_spec.BPE
        or len(set(scores)) < len(scores)
        or any(piece.type in (_Piece.USER_DEFINED, _Piece.UNUSED) for piece in model.pieces)
    ):
        return None
    return [piece.piece for piece in sorted(normal, key=lambda piece: -piece.score)]
