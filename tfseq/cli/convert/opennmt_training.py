"""OpenNMT-tf's model, optimizer, schedule and decoding."""

import math
from typing import Any

import pydantic

from tfseq.cli.convert.conversion import Conversion
from tfseq.cli.convert.settings import Settings
from tfseq.errors import ConfigError
from tfseq.support.settings import Count, Natural

_BASE = {"layers": 6, "width": 512, "feed_forward": 2048, "heads": 8}
_MODELS = {
    "Transformer": _BASE,
    "TransformerBase": _BASE,
    "TransformerBig": {"layers": 6, "width": 1024, "feed_forward": 4096, "heads": 16},
    "TransformerTiny": {"layers": 2, "width": 64, "feed_forward": 64, "heads": 2},
}
_RENAMED = {
    "train.max_step": ("training.updates", Count),
    "train.save_summary_steps": ("training.log_every", Count),
    "train.save_checkpoints_steps": ("training.checkpoint_every", Count),
    "train.keep_checkpoint_max": ("training.keep_checkpoints", Count),
    "params.label_smoothing": ("training.label_smoothing", float),
    "params.dropout": ("model.dropout", float),
    "params.beam_width": ("decoding.beam_size", Count),
    "params.length_penalty": ("decoding.length_penalty", float),
}
# Theirs, and ours with Keras's default.
_ADAM = {
    "beta_1": ("adam_beta1", 0.9),
    "beta_2": ("adam_beta2", 0.999),
    "epsilon": ("adam_epsilon", 1e-7),
}
_METRICS = {"loss": "loss", "perplexity": "loss", "bleu": "bleu", "chrf": "chrf"}
# The first argument of each schedule. In decay_params it wins over params.learning_rate.
_RATE_KEYS = {"NoamDecay": "scale", "InvSqrtDecay": "learning_rate"}


def model(conversion: Conversion) -> None:
    name = conversion.settings.peek("--model_type")
    conversion.reasons["--model_type"] = f"sizes are known for {', '.join(_MODELS)}; set `model`"
    if name in _MODELS:
        conversion.set("model", dict(_MODELS[conversion.settings.take("--model_type", str)]))
        conversion.note_tied_output()


def training(conversion: Conversion) -> None:
    settings = conversion.settings
    if settings.peek("train.max_step") in (None, -1):
        conversion.notes.append("There is no train.max_step. Set training.updates.")
        settings.add({"train.max_step": None})
    conversion.carry(_RENAMED)
    conversion.set("training.epochs", 1 if settings.take("train.single_pass", bool) else None)
    if "eval" in conversion.config.get("data", {}):
        _best(conversion)
    settings.leave("params.maximum_decoding_length", "train.average_last_checkpoints")
    averaged = settings.checked("train.average_last_checkpoints", Natural) or 0
    if averaged > (settings.checked("train.keep_checkpoint_max", Count) or 0):
        conversion.set("training.keep_checkpoints", averaged)
    if conversion.config.get("decoding", {}).get("length_penalty"):
        conversion.notes.append(
            "decoding.length_penalty is a power of the length n; OpenNMT-tf's, of (5 + n) / 6."
        )
    conversion.set("training", conversion.config.get("training", {}) | _schedule(conversion))


def _best(conversion: Conversion) -> None:
    settings, prefix = conversion.settings, "eval.early_stopping."
    stops = settings.is_given(f"{prefix}steps")
    settings.defaults[f"{prefix}metric"] = "loss"
    key = f"{prefix}metric" if stops else "eval.export_on_best"
    if (theirs := str(settings.peek(key))) not in _METRICS:
        return
    conversion.set("training.best_metric", _METRICS[settings.take(key, str)])
    if _METRICS.get(str(settings.peek("eval.export_on_best"))) == _METRICS[theirs]:
        settings.take("eval.export_on_best", str)
        conversion.notes.append("To export the best checkpoint, run `tfseq export --best`.")
    if stops:
        conversion.set("training.patience", settings.take(f"{prefix}steps", Count))
        conversion.reasons[f"{prefix}min_improvement"] = "the loss is the log of the perplexity"
        if theirs != "perplexity":
            least = settings.take(f"{prefix}min_improvement", float)
            conversion.set("training.min_improvement", least)


def _schedule(conversion: Conversion) -> dict[str, Any]:
    settings = conversion.settings
    decay = settings.peek("params.decay_type")
    is_adam = settings.peek("params.optimizer") in ("Adam", "LazyAdam", "AdamW")
    if not (is_adam and decay in (None, *_RATE_KEYS)):
        conversion.notes.append("The learning rate and its schedule are tfseq's defaults.")
        return {}
    if settings.take("params.optimizer", str) == "LazyAdam":
        conversion.notes.append(
            "Adam moves every row of an embedding, and LazyAdam only those used."
        )
    rate_key = f"params.decay_params.{_RATE_KEYS.get(decay)}"
    if settings.is_given(rate_key):
        conversion.reasons["params.learning_rate"] = f"{rate_key} overrides it"
    else:
        rate_key = "params.learning_rate"
    rate = settings.take(rate_key, pydantic.PositiveFloat)
    warmup = decay and settings.take("params.decay_params.warmup_steps", Count)
    if rate is None or (decay and not warmup):
        raise ConfigError("params needs learning_rate and, for a decay, decay_params.warmup_steps.")
    if settings.take("params.decay_type", str) == "NoamDecay":
        width = conversion.config.get("model", _BASE).get("width", _BASE["width"])
        settings.defaults["params.decay_params.model_dim"] = width
        rate /= math.sqrt((settings.take("params.decay_params.model_dim", Count) or width) * warmup)
    return {
        "learning_rate": float(f"{rate:.6g}"),
        "schedule": "inverse_sqrt" if decay else "constant",
        "warmup_updates": warmup or 0,
        "clip_norm": settings.take("params.optimizer_params.global_clipnorm", float),
        **_adam(settings),
    }


def _adam(settings: Settings) -> dict[str, float]:
    prefix = "params.optimizer_params."
    keras_defaults = {prefix + theirs: default for theirs, (_, default) in _ADAM.items()}
    # Any optimizer_params of the user's replace those of --auto_config whole.
    if any(key.startswith(prefix) for key in settings.given):
        settings.defaults |= keras_defaults
    else:
        settings.defaults = keras_defaults | settings.defaults
    return {ours: settings.take(prefix + theirs, float) for theirs, (ours, _) in _ADAM.items()}
