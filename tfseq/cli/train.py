"""Trains the config's model, or resumes from the last checkpoint.

Without --config, it uses the config that is saved in --model_dir. On SIGTERM or Ctrl-C, it saves a
checkpoint before it stops.
"""

from absl import flags as absl_flags

from tfseq.cli import common

_TRAINING_KEYS = ("updates", "epochs", "max_minutes", "init_from")


def define_flags(flags: absl_flags.FlagValues) -> None:
    common.define_config(flags, required=False)
    common.define_model_dir(flags)
    absl_flags.DEFINE_integer(
        "updates",
        None,
        "Stop after this many updates. Replaces training.updates.",
        1,
        2**31 - 1,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "epochs",
        None,
        "Stop after this many epochs. Replaces training.epochs.",
        1,
        2**31 - 1,
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "init_from",
        None,
        "The model's folder or Keras file that a new run starts from. Replaces training.init_from.",
        flag_values=flags,
    )
    absl_flags.DEFINE_float(
        "max_minutes",
        None,
        "Stop after this many minutes. Replaces training.max_minutes.",
        0.001,
        1e9,
        flag_values=flags,
    )
    absl_flags.DEFINE_enum(
        "strategy",
        "auto",
        ["auto", "one_device", "mirrored", "multi_worker"],
        "Where to train. auto means multi_worker if TF_CONFIG is set, mirrored with several GPUs "
        "or --cpu_devices, and otherwise one_device.",
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "cpu_devices",
        None,
        "Train on this many CPU cores, each as a device of its own.",
        1,
        1024,
        flag_values=flags,
    )
    absl_flags.DEFINE_enum(
        "mixed_precision",
        None,
        ["bfloat16", "float16"],
        "Compute in this type. The weights stay float32.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "jit_compile", False, "Compile with XLA. Needs batching.fixed_shapes.", flag_values=flags
    )
    absl_flags.DEFINE_bool(
        "restart_data",
        False,
        "If data or batching changed since the checkpoint, keep the weights and read the data "
        "from its start.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "new_phase",
        False,
        "If the mix or the budget changed since the checkpoint, go on in a new phase, in which "
        "each corpus goes on where it was.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> int:
    from tfseq.report import log_short_form
    from tfseq.training import loop, model_dir, strategies

    strategy = strategies.make_strategy(flags.strategy, flags.cpu_devices)
    given = {f"training.{key}": flags[key].value for key in _TRAINING_KEYS if flags[key].value}
    config = model_dir.read_config(flags.model_dir, flags.config, common.overrides(flags) | given)
    trainer = loop.Trainer(
        config,
        flags.model_dir,
        strategy,
        precision=flags.mixed_precision or "float32",
        jit_compile=flags.jit_compile,
        restart_data=flags.restart_data,
        new_phase=flags.new_phase,
    )
    log_short_form(trainer.input_fn)
    signal = trainer.run()
    return 128 + signal if signal else 0
