"""How far a run is, and its learning rate there."""

from tfseq.config.training import Training
from tfseq.pipeline.input_fn import InputFn
from tfseq.training.checkpoints import State


def is_over(training: Training, state: State) -> bool:
    by_epochs = bool(training.epochs and state.epochs >= training.epochs)
    return by_epochs or share_done(training, state.update, state.seconds) >= 1


def in_updates(training: Training, state: State, input_fn: InputFn) -> Training:
    """With `epochs` as a number of updates, if the cooldown needs that. It costs a pass."""
    if not (training.epochs and training.cooldown):
        return training
    epochs = training.epochs - state.epochs_before
    planned = state.data_since + input_fn.planned_updates(epochs)
    return training.model_copy(update={"updates": min(training.updates, planned)})


def share_done(training: Training, updates: int, seconds: float) -> float:
    """From 0 to 1, by whichever limit is nearer."""
    by_time = seconds / (60 * training.max_minutes) if training.max_minutes else 0.0
    return min(max(updates / training.updates, by_time), 1.0)


def learning_rate(training: Training, updates: int, seconds: float) -> float:
    """The rate of the next update, after so many updates and seconds."""
    warmed = (updates + 1) / max(training.warmup_updates, 1)
    factor = min(warmed, warmed**-0.5 if training.schedule == "inverse_sqrt" else 1.0)
    if training.cooldown:
        factor *= min((1 - share_done(training, updates, seconds)) / training.cooldown, 1.0)
    return training.learning_rate * factor
