"""The choice between the two ways to sample from a unigram model."""

from collections.abc import Sequence

from tfseq.tokenizers.sampling.lattice import LatticeSampler
from tfseq.tokenizers.sampling.letters import Letters
from tfseq.tokenizers.sampling.nbest import BestSampler
from tfseq.tokenizers.sampling.settings import Sampling


def unigram_sampler(
    letters: Letters, scores: Sequence[float], settings: Sampling
) -> LatticeSampler | BestSampler:
    """`scores` has the log probability of each id."""
    alpha = settings.for_model("unigram", "alpha")
    if settings.nbest_size:
        return BestSampler(letters, scores, alpha, settings.nbest_size)
    return LatticeSampler(letters, scores, alpha)
