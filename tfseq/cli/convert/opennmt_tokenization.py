"""OpenNMT-tf's tokenization options and vocabulary, as one of our tokenizers."""

import json
from typing import Any

from tfseq.cli.convert.conversion import Conversion
from tfseq.cli.convert.settings import read_settings
from tfseq.errors import ConfigError, VocabularyError, suggest
from tfseq.support.files import is_there
from tfseq.support.settings import Natural
from tfseq.tokenizers.codes.subword_nmt import MARKER
from tfseq.tokenizers.markers import JOINER
from tfseq.tokenizers.sentencepiece.model import read_model
from tfseq.tokenizers.vocabulary import read_tokens
from tfseq.tokenizers.word_lists import SPECIALS

_MODES = ("aggressive", "conservative", "space", "char", "none")
_OPTIONS = ("joiner_annotate", "segment_numbers", "segment_alphabet_change")
_DIFFERENT_TOKENS = (
    "THE TOKENS WILL DIFFER: tokenize the corpus beforehand and use `type: whitespace`, or build "
    "a new vocabulary"
)


def tokenizer(conversion: Conversion, side: str) -> dict[str, Any]:
    settings, key = conversion.settings, f"data.{side}_tokenization"
    if named := settings.take(key, str):
        settings.add(_read_options(conversion, key, named), f"{key}.")
    conversion.reasons[f"{key}."] = _DIFFERENT_TOKENS
    kind = settings.peek(f"{key}.type")
    prefix = f"{key}.params." if kind else f"{key}."
    kind = kind or ("OpenNMTTokenizer" if settings.left(prefix) else "SpaceTokenizer")
    if kind in ("OpenNMTTokenizer", "SentencePieceTokenizer", "SpaceTokenizer"):
        settings.take(f"{key}.type", str)
    for option, value in settings.left(prefix).items():
        # An alpha of 0 samples all segmentations alike.
        if (not value and not option.endswith("alpha")) or (option, value) == (
            f"{prefix}joiner",
            JOINER,
        ):
            settings.take(option, Any)  # It is off, or as it always is here.

    if kind == "SentencePieceTokenizer" or settings.is_given(f"{prefix}sp_model_path"):
        return _sentencepiece(conversion, side, prefix)
    vocabulary = _vocabulary(conversion, side)
    if kind == "OpenNMTTokenizer":
        settings.defaults[f"{prefix}mode"] = "conservative"
        mode = settings.peek(f"{prefix}mode")
        if mode not in _MODES:
            raise ConfigError(f"{prefix}mode is {mode!r}. {suggest(str(mode), _MODES)}")
        if mode in ("aggressive", "conservative", "space"):
            settings.take(f"{prefix}mode", str)
        if mode in ("aggressive", "conservative"):
            options = {name: True for name in _OPTIONS if settings.take(prefix + name, bool)}
            bpe = _bpe(conversion, side, prefix, "bpe_model_path", "vocabulary_path")
            return {"type": "opennmt", "vocabulary": vocabulary, "mode": mode, **options, **bpe}
        wanted = {"mode": "space", "joiner": MARKER, "joiner_annotate": True}
        is_alike = all(settings.peek(prefix + name) == wanted[name] for name in wanted)
        if is_alike and (bpe := _bpe(conversion, side, prefix, "codes", "counts")):
            for name in wanted:
                settings.take(prefix + name, Any)
            conversion.notes.append(
                f"The {side}'s codes are applied as subword-nmt does, from which the OpenNMT "
                "Tokenizer differs in a few words. `tfseq check --tokenized` shows them."
            )
            return {"type": "subword_nmt", "vocabulary": vocabulary, **bpe}
    return {"type": "whitespace", "vocabulary": vocabulary}


def _bpe(
    conversion: Conversion, side: str, prefix: str, codes_key: str, counts_key: str
) -> dict[str, Any]:
    """The keys for its BPE codes, if it has any. Two of its options have an older name too."""
    settings = conversion.settings
    if not (codes := settings.take(f"{prefix}bpe_model_path", str)):
        return {}
    found: dict[str, Any] = {codes_key: conversion.rebase(codes)}
    for name in ("bpe_vocab", "vocabulary"):
        if counts := settings.take(f"{prefix}{name}_path", str):
            found[counts_key] = conversion.rebase(counts)
            found["vocabulary_threshold"] = settings.take(f"{prefix}{name}_threshold", Natural) or 0
    if dropout := settings.take(f"{prefix}bpe_dropout", float):
        conversion.set(f"features.{side}.sampling", {"dropout": dropout})
    return found


def _read_options(conversion: Conversion, key: str, named: str) -> dict[str, Any]:
    """A string is a path or, failing that, JSON."""
    if not named.lstrip().startswith("{"):
        return read_settings(conversion.find(named))
    try:
        return json.loads(named)
    except ValueError as error:
        raise ConfigError(f"{key} is neither a file nor JSON: {error}. Correct it.") from None


def _vocabulary(conversion: Conversion, side: str) -> str:
    path = conversion.settings.take(f"data.{side}_vocabulary", str)
    if not path:
        raise ConfigError(
            f"data.{side}_vocabulary is missing. Only models with one source and one target "
            "convert. If it is in another file, give --config once for each."
        )
    try:
        found = conversion.find(path)
        if is_there(found) and tuple(read_tokens(found)[:3]) != SPECIALS:
            conversion.notes.append(
                f"{path} does not begin with {' '.join(SPECIALS)}. OpenNMT-tf uses ids 0, 1 and 2 "
                "for them regardless, but tfseq looks them up: put them on the first three lines."
            )
    except VocabularyError as error:
        conversion.notes.append(str(error))
    return conversion.rebase(path)


def _sampling(
    conversion: Conversion, prefix: str, model: str, is_in_graph: bool
) -> dict[str, float] | None:
    """OpenNMT-tf's two SentencePiece tokenizers differ in their keys and in alpha's default."""
    settings, prefix = conversion.settings, prefix + ("" if is_in_graph else "sp_")
    size = settings.take(f"{prefix}nbest_size", int)
    alpha = settings.take(f"{prefix}alpha", float)
    if not size or (size == 1 and is_in_graph):
        return None
    alpha = (1.0 if is_in_graph else 0.1) if alpha is None else alpha
    try:
        trainer = read_model(conversion.find(model)).trainer_spec
        if trainer.model_type == trainer.BPE:
            return {"dropout": min(alpha, 1.0)}
    except VocabularyError:
        conversion.notes.append(
            f"{model} could not be read, and is taken for a unigram model. If it is BPE, write "
            f"its sampling as `{{dropout: {alpha}}}`."
        )
    if size == 1:
        return None
    return {"alpha": alpha} | ({"nbest_size": size} if size > 0 else {})


def _sentencepiece(conversion: Conversion, side: str, prefix: str) -> dict[str, Any]:
    settings = conversion.settings
    model = settings.take(f"{prefix}sp_model_path", str)
    if model and settings.take(f"{prefix}mode", str) != "none":
        conversion.notes.append(
            f"OpenNMT-tf splits the {side} by its own rules before SentencePiece sees it, since "
            "`mode` is not none. tfseq does not, so SOME TOKENS WILL DIFFER."
        )
    is_in_graph = not model
    model = model or settings.take(f"{prefix}model", str)
    if not model:
        raise ConfigError(f"{prefix}model is missing. Name the SentencePiece model.")
    settings.take(f"{prefix}spacer_annotate", bool)
    conversion.reasons[f"data.{side}_vocabulary"] = (
        "THE IDS WILL DIFFER: the pieces are the same, but have the SentencePiece model's own ids"
    )
    conversion.set(f"features.{side}.sampling", _sampling(conversion, prefix, model, is_in_graph))
    result: dict[str, Any] = {"type": "sentencepiece", "model": conversion.rebase(model)}
    if allowed := settings.take(f"{prefix}vocabulary_path", str):
        result["vocabulary"] = conversion.rebase(allowed)
        result["vocabulary_threshold"] = (
            settings.take(f"{prefix}vocabulary_threshold", Natural) or 0
        )
    return result
