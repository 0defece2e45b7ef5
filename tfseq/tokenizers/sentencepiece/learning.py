"""Trains SentencePiece models: the same bytes for the same text, in bounded memory."""

import heapq
import io
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sentencepiece

from tfseq.errors import ConfigError
from tfseq.tokenizers.markers import SPACER

# The trainer skips long lines in silence, so it gets them in parts, cut at spaces if possible.
_PART = re.compile(r".{1,1000}(?= |\Z)|.{1000}", re.DOTALL)
SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")
_FIXED: dict[str, Any] = {
    "pad_id": 0,
    "unk_id": 1,
    "bos_id": 2,
    "eos_id": 3,
    "hard_vocab_limit": False,
    # Sums of floats, and so the model, depend on the number of threads.
    "num_threads": 4,
    "minloglevel": 2,
}
# As subword-nmt does: change no character, and let a piece span anything but a space.
PRETOKENIZED = {
    "normalization_rule_name": "identity",
    "split_by_unicode_script": False,
    "split_by_number": False,
}


def rules(normalization: str | None) -> dict[str, Any]:
    """The trainer's options for one of SentencePiece's rules. `identity` changes no text."""
    if normalization not in (None, "identity"):
        return {"normalization_rule_name": normalization}
    return {
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }


def sample(chunks: Iterable[list[str]], most_characters: int) -> list[str]:
    """A fixed, uniform draw of the texts that are not blank, in their order."""
    draw = random.Random(0).random
    parts = (part for chunk in chunks for text in chunk for part in _PART.findall(text))
    kept: list[tuple[float, int, str]] = []
    characters, bar = 0, 0.0
    for number, part in enumerate(parts):
        if (luck := draw()) > bar and not part.isspace():
            heapq.heappush(kept, (luck, number, part))
            characters += len(part)
            while characters > most_characters and len(kept) > 1:
                bar, _, evicted = heapq.heappop(kept)
                characters -= len(evicted)
    return [part for _, _, part in sorted(kept, key=lambda entry: entry[1])]


def train(lines: list[str], size: int, **options: Any) -> bytes:
    """A model of `size` pieces, or of fewer when the lines do not hold that many."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=model, vocab_size=size, **_FIXED, **options
        )
    except (RuntimeError, ValueError) as error:
        least = smallest_size(lines, **options) if options["model_type"] != "char" else 0
        if size >= least:
            raise ConfigError(
                f"SentencePiece cannot learn from this text: {error}. Check the training data."
            ) from None
        raise _too_small(size, least) from None
    return model.getvalue()


def smallest_size(lines: list[str], **options: Any) -> int:
    """The size of a model with no merge: its characters, bytes and special pieces."""
    model = train(lines, 2**21, **{**options, "model_type": "char"})
    return size_of(model)


def size_of(model: bytes) -> int:
    return sentencepiece.SentencePieceProcessor(model_proto=model).vocab_size()


def wordpieces(
    counts: Mapping[str, int], size: int, coverage: float, specials: Sequence[str]
) -> list[str]:
    """A WordPiece vocabulary: the characters, then what BPE merges first in the counted words."""
    lines = [f"{word[:100]}\t{count}" for word, count in counts.items()]
    options = {"input_format": "tsv", "character_coverage": coverage, **PRETOKENIZED}
    least = smallest_size(lines, **options)
    model = sentencepiece.SentencePieceProcessor(
        model_proto=train(lines, least + size, model_type="bpe", **options)
    )
    pieces = [model.id_to_piece(id_) for id_ in range(_FIXED["eos_id"] + 1, model.vocab_size())]
    # The trainer takes a literal ▁ for the start of a word, so such a word stays unknown.
    characters = [piece for piece in pieces if len(piece) == 1 and piece != SPACER]
    inner = {character for word in counts for character in word[1:]}
    tokens = [*specials, *characters, *(f"##{each}" for each in characters if each in inner)]
    if size < len(tokens):
        raise _too_small(size, len(tokens))
    merged = (each[1:] if each[0] == SPACER else f"##{each}" for each in pieces if len(each) > 1)
    return list(dict.fromkeys([*tokens, *merged]))[:size]


def _too_small(size: int, least: int) -> ConfigError:
    return ConfigError(
        f"size is {size}, but the text's characters and the special pieces alone need {least}. "
        "Raise --size or lower --character_coverage."
    )
