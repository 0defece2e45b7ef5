import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tfseq.tokenizers.sentencepiece import fast_kernel


def test_in_parts_it_takes_more_ids_than_16_bits_count(small_model, monkeypatch):
    monkeypatch.setattr(fast_kernel, "_FIRST_SOUND_VERSION", (99, 0))
    tokenizer = tfseq.load_tokenizer({"type": "sentencepiece", "model": small_model})
    encode = tf.function(tokenizer.encode, [tf.TensorSpec([None], tf.string)], autograph=False)
    texts = [*support.sentences(6000), "", "ba" * 2000]
    assert encode(texts).to_list() == sentencepiece.SentencePieceProcessor(small_model).encode(
        texts
    )
    assert encode(tf.constant([], tf.string)).to_list() == []
