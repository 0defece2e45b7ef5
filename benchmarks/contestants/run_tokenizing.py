"""The ceiling: tfseq's tokenizer alone, on all cores, over text that is in memory already."""

import os

import measure
import run_tfseq
import tensorflow as tf

from tfseq import load_tokenizer


def build(job):
    tokenizer = load_tokenizer(run_tfseq.tokenizer_of(job))

    def tokenize(*sides):
        return tf.size(sides[0]), sum(tf.size(tokenizer.encode(side).values) for side in sides)

    corpus = tf.data.Dataset.from_tensors(tuple(job.lines())).repeat(job.epochs)
    return corpus.map(tokenize, os.cpu_count()).as_numpy_iterator()


measure.run(build, lambda sizes: (*sizes, sizes[1]), reads_ahead=True)
