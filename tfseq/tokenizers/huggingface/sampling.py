"""Subword sampling for a tokenizer.json, within the pieces that its pre-tokenizer cuts."""

from collections.abc import Callable

from tfseq.errors import ConfigError
from tfseq.tokenizers.huggingface.bpe import BYTE_TOKENS, BytePairModel
from tfseq.tokenizers.huggingface.unigram import UnigramModel
from tfseq.tokenizers.huggingface.vocabulary import Vocabulary
from tfseq.tokenizers.sampling.dropout import DropoutSampler, Merge
from tfseq.tokenizers.sampling.letters import Letters
from tfseq.tokenizers.sampling.settings import Sampling
from tfseq.tokenizers.sampling.unigram import unigram_sampler


def word_sampler(model: object, vocabulary: Vocabulary, settings: Sampling) -> Callable:
    """Added tokens, bytes that stand in, and the unknown token stay as they are."""
    whole = {vocabulary.unknown, *BYTE_TOKENS, *(each.content for each in vocabulary.added)}
    pieces = {token: id_ for token, id_ in vocabulary.ids.items() if token not in whole}
    letters = Letters(pieces, len(vocabulary.tokens))
    if isinstance(model, UnigramModel):
        added = [0.0] * (len(vocabulary.tokens) - len(model.scores))
        return unigram_sampler(letters, [*model.scores.tolist(), *added], settings)
    if isinstance(model, BytePairModel):
        merges = [
            Merge(left, right, result, rank)
            for rank, (left, right, result) in enumerate(model.merges.tolist())
            if result in letters.spellings
        ]
        return DropoutSampler(letters, merges, settings.for_model("BPE", "dropout"), retries=True)
    raise ConfigError("needs a Unigram or BPE model, but this is WordPiece. Remove it.")
