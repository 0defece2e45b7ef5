"""`tfseq.export_preprocessing`: any config's way from raw columns to a model's inputs."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfseq.config import Config, ConfigLike, load_config
from tfseq.config.training import Model
from tfseq.errors import ConfigError
from tfseq.pipeline.requests import Request, default_features
from tfseq.pipeline.serving import Preprocessor
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support import graphs
from tfseq.training import export, tasks

Then = Callable[[dict[str, tf.Tensor]], Any]


@graphs.for_export()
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
    if config.task and not (features or then):
        # The reference task knows its signatures, whichever model is trained.
        export.export_preprocessing(
            tasks.make_task(config.model_copy(update={"model": Model()})), folder
        )
        return
    names = [features] if isinstance(features, str) else list(features or default_features(config))
    module, encoders = tf.Module(), config.encoders("infer")
    module.preprocessors = []
    signatures = {"serving_default": _signature(module, config, encoders, names, then)}
    texts = [name for name in names if name in encoders]
    if len(texts) > 1 and not (then or config.windows):
        for name in texts:
            signatures[name] = _signature(module, config, encoders, [name], partial=True)
    # Not the Keras layers, with which the loader that servers use finds no variables.
    module.weights = list(signatures["serving_default"].get_concrete_function().variables)
    export.save(module, signatures, folder)


def _signature(
    module: tf.Module,
    config: Config,
    encoders: Mapping[str, SequenceEncoder],
    features: list[str],
    then: Then | None = None,
    partial: bool = False,
) -> Any:
    request = Request(config, features)
    preprocess = Preprocessor(config, encoders, request.spec, partial)
    module.preprocessors.append(preprocess)

    def serve(columns: dict[str, Any]) -> dict[str, tf.Tensor]:
        batch = preprocess(columns)
        results = then(batch) if then else batch
        if not isinstance(results, Mapping):
            raise ConfigError(
                f"`then` returns a {type(results).__name__}. Return a dict of tensors, such as "
                '{"logits": logits}.'
            )
        return dict(results)

    return request.function(serve)
