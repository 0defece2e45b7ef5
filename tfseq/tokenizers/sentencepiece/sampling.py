"""Subword sampling as SentencePiece defines it."""

from collections.abc import Callable

from tfseq.errors import ConfigError
from tfseq.tokenizers.sampling.dropout import DropoutSampler, Merge
from tfseq.tokenizers.sampling.letters import Letters
from tfseq.tokenizers.sampling.settings import Sampler, Sampling
from tfseq.tokenizers.sampling.unigram import unigram_sampler
from tfseq.tokenizers.sentencepiece.model import Model


def sampler_of(model: Model, settings: Sampling) -> Sampler:
    """User symbols, bytes and unknown characters stay as they are."""
    trainer, scores = model.trainer_spec, [each.score for each in model.pieces]
    normal, unused = (
        {each.piece: id_ for id_, each in enumerate(model.pieces) if each.type == kind}
        for kind in (Model.SentencePiece.NORMAL, Model.SentencePiece.UNUSED)
    )
    sample: Callable
    if trainer.model_type == trainer.UNIGRAM:
        letters = Letters(normal, len(scores))
        sample = unigram_sampler(letters, scores, settings)
    elif trainer.model_type == trainer.BPE:
        dropout, ids = settings.for_model("BPE", "dropout"), normal | unused
        letters = Letters(ids, len(scores))
        ranks = {score: rank for rank, score in enumerate(sorted(set(scores), reverse=True))}
        merges = [
            Merge(ids[piece[:cut]], ids[piece[cut:]], id_, ranks[scores[id_]])
            for piece, id_ in ids.items()
            for cut in range(1, len(piece))
            if piece[:cut] in ids and piece[cut:] in ids
        ]
        sample = DropoutSampler(letters, merges, dropout, retries=False, unused=unused.values())
    else:
        raise ConfigError("needs a unigram or BPE model, but this has words or characters alone.")
    return lambda _, ids, seeds: sample(ids, letters.seams(ids.values), seeds)
