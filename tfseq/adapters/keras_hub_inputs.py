"""A batch's fields under the names that KerasHub's models give their inputs."""

import tensorflow as tf

from tfseq.adapters.contents import Contents
from tfseq.adapters.keys import Batch
from tfseq.errors import ConfigError
from tfseq.tables.keys import keys_of, type_ids

_OF_QUESTIONS = {
    "token_ids": "input_ids",
    "padding_mask": "attention_mask",
    "segment_ids": "token_type_ids",
}
NAMES = (
    *_OF_QUESTIONS,
    *("encoder_token_ids", "encoder_padding_mask", "decoder_token_ids", "decoder_padding_mask"),
)


def make(
    name: str, batch: Batch, contents: Contents, generated: str | None, is_concatenated: bool
) -> tf.Tensor:
    """`generated` is the sequence that is predicted token by token, if any."""
    if name in _OF_QUESTIONS and "start_positions" in batch:
        return batch[_OF_QUESTIONS[name]]
    sequence = _sequence_for(name, contents, generated)
    if keys_of(sequence).segment_ids in contents.spec and not is_concatenated:
        raise ConfigError(
            f"inputs has {name!r}, but the rows are packed, and KerasHub's models would let their "
            "examples attend to each other. Set batching.method to buckets or sorted or, where "
            "that is meant, as in pre-training, to concatenated."
        )
    if name.endswith("padding_mask"):
        return contents.real_tokens(batch, sequence, tf.int32)
    ids = batch[f"{sequence}_inputs" if name.startswith("decoder") else keys_of(sequence).ids]
    if name != "segment_ids":
        return ids
    has_types = contents.is_per_token(type_ids(sequence))
    return batch[type_ids(sequence)] if has_types else tf.zeros_like(ids)


def _sequence_for(name: str, contents: Contents, generated: str | None) -> str:
    found = contents.sequences
    if name.startswith(("encoder", "decoder")):
        found = [each for each in found if (each == generated) == name.startswith("decoder")]
    if len(found) != 1:
        raise ConfigError(
            f"inputs has {name!r}, which stands for one sequence, but there are {len(found)}: "
            f"{found}. Join two texts with a `template`; a sequence-to-sequence model takes "
            "encoder_token_ids and decoder_token_ids."
        )
    return found[0]
