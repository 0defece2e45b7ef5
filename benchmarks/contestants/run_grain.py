"""Grain: first-fit packing of text in memory, in as many worker processes as `processes` says."""

import functools

import grain
import measure
import numpy as np
import sentencepiece
from absl import flags

PACKING_BINS = 128
SIDES = ("source", "target")


def tokenize(processor, pair):
    source, target = processor.encode(pair[0]), processor.encode(pair[1], add_eos=True)
    return {"source": np.array(source, np.int32), "target": np.array(target, np.int32)}


def build(job):
    processor = sentencepiece.SentencePieceProcessor(job.file("model"))
    pairs = (
        grain.MapDataset.source(list(zip(*job.lines(), strict=True)))
        .shuffle(seed=1)
        .repeat(job.epochs)
        .map(functools.partial(tokenize, processor))
        .filter(lambda pair: all(0 < len(ids) <= measure.MAX_LENGTH for ids in pair.values()))
        # Grain advises against reader threads for data in memory.
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    batches = grain.experimental.FirstFitPackIterDataset(
        pairs, length_struct=dict.fromkeys(SIDES, measure.MAX_LENGTH), num_packing_bins=PACKING_BINS
    ).batch(measure.MAX_TOKENS // measure.MAX_LENGTH)
    processes = grain.MultiprocessingOptions(job.options.get("processes", 0), 16)
    return iter(batches.mp_prefetch(processes))


def count(batch):
    segments = np.stack([batch[f"{side}_segment_ids"] for side in SIDES])
    return segments[1].max(axis=1).sum(), np.count_nonzero(segments), segments.size


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    measure.run(build, count)
