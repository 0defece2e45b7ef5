"""seqio: a task with its own preprocessors, and the packing feature converter."""

import measure
import numpy as np
import seqio
import tensorflow as tf

SIDES = ("inputs", "targets")


def build(job):
    def read(split, shuffle_files, seed=None):
        files = map(tf.data.TextLineDataset, (job.source, job.target))
        return tf.data.Dataset.zip(dict(zip(SIDES, files, strict=True)))

    def drop_overlong(dataset):
        """seqio would trim them, where the others drop them."""
        return dataset.filter(
            lambda pair: tf.maximum(*(tf.size(pair[side]) for side in SIDES)) <= measure.MAX_LENGTH
        )

    vocabulary = seqio.SentencePieceVocabulary(job.file("model"))
    seqio.TaskRegistry.add(
        "news",
        seqio.FunctionDataSource(read, ["train"]),
        {side: seqio.Feature(vocabulary, add_eos=side == "targets") for side in SIDES},
        [seqio.preprocessors.tokenize, seqio.preprocessors.append_eos, drop_overlong],
    )
    dataset = seqio.get_dataset(
        "news",
        dict.fromkeys(SIDES, measure.MAX_LENGTH),
        seqio.EncDecFeatureConverter(pack=True),
        shuffle=True,
        num_epochs=job.epochs,
        batch_size=measure.MAX_TOKENS // measure.MAX_LENGTH,
    )
    return iter(dataset.prefetch(tf.data.AUTOTUNE))


def count(batch):
    segments = np.stack([batch[f"{side}_segment_ids"] for side in ("encoder", "decoder")])
    return segments[1].max(axis=1).sum(), np.count_nonzero(segments), segments.size


measure.run(build, count)
