"""Turns each line of text into a line of pieces or ids, with the graph that training runs.

Nothing is cut or dropped, and no BOS or EOS is added.
"""

from absl import flags as absl_flags

from tfseq.cli import lines

define_flags = lines.define_flags


def run(flags: absl_flags.FlagValues) -> None:
    import tensorflow as tf

    from tfseq.support.ragged import joined
    from tfseq.tokenizers import load_tokenizer, markers

    tokenizer = load_tokenizer(lines.tokenizer_settings(flags))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def tokenize(texts: tf.Tensor) -> tf.Tensor:
        if flags.ids:
            return joined(tf.as_string(tokenizer.encode(texts)), " ")
        return markers.as_lines(tokenizer.tokenize(texts))

    lines.convert(flags, lambda texts, _: tokenize(tf.constant(texts)).numpy())
