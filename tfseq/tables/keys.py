"""The keys of a batch."""

from typing import NamedTuple

INDEX, WEIGHT, POSITION, ENDS_UPDATE = "index", "weight", "position", "ends_update"
UPDATE_EXAMPLES = "update_examples"
# With `overflow: split`.
PIECE, PIECE_COUNT = "piece", "piece_count"
# These say where a row comes from and belongs, and are no input of a model.
BOOKKEEPING = (INDEX, WEIGHT, POSITION, ENDS_UPDATE, PIECE, PIECE_COUNT)
CORPUS = "corpus"

WINDOW, WINDOW_COUNT, WINDOW_MASK = "window", "window_count", "window_mask"
UPDATE_WINDOWS = "update_windows"
OF_WINDOWS = (WINDOW, WINDOW_COUNT, WINDOW_MASK, UPDATE_WINDOWS)


class SequenceKeys(NamedTuple):
    """The keys of one sequence: its name, an underscore, and one of these."""

    ids: str
    length: str
    update_tokens: str
    # For nested ids, and for a list of texts.
    counts: str
    # For packed rows.
    segment_ids: str
    positions: str


def keys_of(sequence: str) -> SequenceKeys:
    return SequenceKeys(*(f"{sequence}_{suffix}" for suffix in SequenceKeys._fields))


# Tags, templates and left padding add these.
word_ids = "{}_word_ids".format
type_ids = "{}_type_ids".format
loss_mask = "{}_loss_mask".format
is_blank = "{}_is_blank".format
padding_mask = "{}_padding_mask".format
update_loss_tokens = "{}_update_loss_tokens".format
