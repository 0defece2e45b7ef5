"""What a cache must know of a tokenizer, so that it never holds the results of another."""

import tensorflow_text

from tfseq.support.hashing import digest
from tfseq.tokenizers.base import Tokenizer
from tfseq.tokenizers.plugin import CheckedTokenizer

# Raise this with any fix that gives a text other ids or rows. What was cached is then made anew.
ROWS_VERSION = 2


def cache_key(tokenizer: Tokenizer) -> str:
    """Unlike its fingerprint, which a position checks, this changes with the code too."""
    own_code = tokenizer.code_key if isinstance(tokenizer, CheckedTokenizer) else None
    return digest([ROWS_VERSION, tensorflow_text.__version__, tokenizer.fingerprint, own_code])
