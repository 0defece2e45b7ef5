"""OpenNMT-tf as `--auto_config` sets it up: buckets of width 1, and a whole-corpus shuffle."""

import measure
import opennmt


def tokenization_of(job):
    if job.tokenizer == "pieces":
        return None
    if job.tokenizer == "opennmt":
        return {"mode": "aggressive", "joiner_annotate": True}
    params = {"model": job.file("model")}
    if sampling := job.options.get("sampling"):
        alpha = sampling.get("alpha", sampling.get("dropout"))
        params |= {"nbest_size": sampling.get("nbest_size", -1), "alpha": alpha}
    return {"type": "SentencePieceTokenizer", "params": params}


def build(job):
    data = {}
    for side in ("source", "target"):
        data[f"{side}_vocabulary"] = job.file("txt")
        data[f"{side}_tokenization"] = tokenization_of(job)
    model = opennmt.models.TransformerTiny()
    model.initialize(data)
    dataset = model.examples_inputter.make_training_dataset(
        job.source,
        job.target,
        measure.MAX_TOKENS,
        batch_type="tokens",
        shuffle_buffer_size=-1,
        length_bucket_width=1,
        maximum_features_length=measure.MAX_LENGTH,
        maximum_labels_length=measure.MAX_LENGTH,
        single_pass=True,
    )
    return iter(dataset.repeat(job.epochs))


def count(batch):
    real = sum(side["length"].numpy().sum() for side in batch)
    return batch[0]["ids"].shape[0], real, sum(side["ids"].shape.num_elements() for side in batch)


measure.run(build, count)
