"""The pipeline of tutorials: `map` and `filter` for each example, then buckets of width 8."""

import measure
import tensorflow as tf
import tensorflow_text

WIDTH = 8
SHUFFLE_BUFFER = 100_000


def build(job):
    with open(job.file("model"), "rb") as file:
        model = file.read()
    plain = tensorflow_text.SentencepieceTokenizer(model)
    with_eos = tensorflow_text.SentencepieceTokenizer(model, add_eos=True)

    def tokenize(source, target):
        source, target = plain.tokenize(source), with_eos.tokenize(target)
        return source, target, tf.size(source), tf.size(target)

    def length(_, __, source, target):
        return tf.maximum(source, target)

    def is_kept(_, __, source, target):
        return (source > 0) & (target > 1) & (tf.maximum(source, target) <= measure.MAX_LENGTH)

    longest = range(WIDTH, measure.MAX_LENGTH + 1, WIDTH)
    return iter(
        tf.data.Dataset.zip(*map(tf.data.TextLineDataset, (job.source, job.target)))
        .shuffle(SHUFFLE_BUFFER)
        .map(tokenize, tf.data.AUTOTUNE)
        .filter(is_kept)
        .bucket_by_sequence_length(
            length,
            [each + 1 for each in longest[:-1]],
            [measure.MAX_TOKENS // each for each in longest],
        )
        .repeat(job.epochs)
        .prefetch(tf.data.AUTOTUNE)
    )


def count(batch):
    real = sum(lengths.numpy().sum() for lengths in batch[2:])
    return batch[0].shape[0], real, sum(ids.shape.num_elements() for ids in batch[:2])


measure.run(build, count)
