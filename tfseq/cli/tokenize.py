"""Turns each line of text into a line of pieces or ids, with the graph that training runs.

Nothing is cut or dropped, and no BOS or EOS is added.
"""

from absl import flags as absl_flags

from tfseq.cli import lines

define_flags = lines.define_flags


def run(flags: absl_flags.FlagValues) -> None:
    import tensorflow as tf

    from tfseq.tokenizers import load_tokenizer

    tokenizer = load_tokenizer(lines.tokenizer_settings(flags))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def tokenize(texts: tf.Tensor) -> tf.Tensor:
        if flags.ids:
            return tf.strings.reduce_join(tf.as_string(tokenizer.encode(texts)), 1, separator=" ")
        # No line holds an LF, so it can stand between pieces while their spaces are escaped.
        joined = tf.strings.reduce_join(tokenizer.tokenize(texts), 1, separator="\n")
        for space, escape in lines.ESCAPES.items():
            joined = tf.strings.regex_replace(joined, space, escape)
        return tf.strings.regex_replace(joined, "\n", " ")

    lines.convert(flags, lambda texts, _: tokenize(tf.constant(texts)).numpy())
