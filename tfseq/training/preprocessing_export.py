"""`tfseq.export_preprocessing`: any config's way from raw columns to a model's inputs."""

import functools
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfseq.config import Config, ConfigLike, load_config
from tfseq.corpus.questions.token_features import SIDES
from tfseq.errors import ConfigError
from tfseq.pipeline.export_requests import Request, default_features, servable
from tfseq.pipeline.serving import Preprocessor
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support import graphs
from tfseq.training import export

Then = Callable[[dict[str, tf.Tensor]], Any]


@graphs.switched_on(graphs.is_for_export)
def export_preprocessing(
    config: ConfigLike,
    folder: str | os.PathLike[str],
    *,
    features: Collection[str] | None = None,
    then: Then | None = None,
) -> None:
    """Writes a SavedModel that turns raw text and other features into a batch for your model.

    It makes the same rows as the `infer` split does, and returns them as one batch.

    Args:
      config: The result of `load_config`, or what it takes. It needs no corpus.
      folder: Where to write. It must be new, empty, or an earlier SavedModel, which is replaced.
      features: The features that the SavedModel takes. By default, those that `data.infer` names
        or, if it names none, all texts and ids.
      then: Your model, as a function from that batch to a dict of tensors. The SavedModel then
        holds its weights, and returns its results.
    """
    config, folder = load_config(config), os.fspath(folder)
    export.check_destination(folder)
    config, encoders = servable(config, config.encoders("infer"))
    module = tf.Module()
    module.preprocessors = []
    signature = functools.partial(_signature, module, config, encoders)
    if config.task and not (features or then):
        signatures = _signatures_of_task(config.task, signature)
    else:
        names = (
            [features] if isinstance(features, str) else list(features or default_features(config))
        )
        signatures = {"serving_default": signature(names, then)}
        texts = [name for name in names if name in encoders]
        if len(texts) > 1 and not (then or config.windows):
            signatures |= {name: signature([name], partial=True) for name in texts}
    # Not the Keras layers, with which the loader that servers use finds no variables.
    module.weights = list(signatures["serving_default"].get_concrete_function().variables)
    export.save(module, signatures, folder)


def _signatures_of_task(task: str, signature: Callable[..., Any]) -> dict[str, Any]:
    """Those that give the inputs of a task's model, under short names."""
    if task == "qa":
        outputs = "input_ids", "token_type_ids", "attention_mask", "offsets", "index", "window"
        named = {"windows": signature(list(SIDES), outputs={key: key for key in outputs})}
    else:
        named = {
            side: signature(
                [side],
                partial=side == "target",
                outputs={"ids": f"{side}_ids", "length": f"{side}_length"},
            )
            for side in ("source", "target")
        }
    return {"serving_default": next(iter(named.values())), **named}


def _signature(
    module: tf.Module,
    config: Config,
    encoders: Mapping[str, SequenceEncoder],
    features: list[str],
    then: Then | None = None,
    partial: bool = False,
    outputs: Mapping[str, str] | None = None,
) -> Any:
    """With `outputs`, it gives only those batch keys and the fields of transforms."""
    request = Request(config, features)
    preprocess = Preprocessor(config, encoders, request.held, partial)
    module.preprocessors.append(preprocess)

    def serve(columns: dict[str, Any]) -> dict[str, tf.Tensor]:
        batch = preprocess(columns)
        if outputs:
            batch = {key: batch[key] for key in preprocess.added} | {
                name: batch[key] for name, key in outputs.items()
            }
        results = then(batch) if then else batch
        if not isinstance(results, Mapping):
            raise ConfigError(
                f"`then` returns a {type(results).__name__}. Return a dict of tensors, such as "
                '{"logits": logits}.'
            )
        return dict(results)

    return request.function(serve, request.lone_text_as("text") if outputs else {})
