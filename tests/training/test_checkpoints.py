import json
import pathlib

import pytest
import tensorflow as tf

from tfseq import CheckpointError
from tfseq.training import checkpoints


def save(folder, update, keep=3):
    state = checkpoints.State(update=update, architecture={}, tokenizers={})
    return pathlib.Path(
        checkpoints.save(str(folder), state, {"w": tf.Variable(1.0 * update)}, keep)
    )


def test_the_last_are_kept_and_can_be_averaged(tmp_path):
    for update in (1, 2, 4, 9):
        save(tmp_path, update)
    mean = tf.Variable(0.0)
    checkpoints.restore(checkpoints.complete(str(tmp_path)), {"w": mean})
    assert mean.numpy() == 5
    assert len(list((tmp_path / "checkpoints").iterdir())) == 3


def test_an_unfinished_one_is_ignored_and_then_removed(tmp_path):
    whole, unfinished = save(tmp_path, 1), save(tmp_path, 5)
    (unfinished / "state.json").unlink()
    users_own = tmp_path / "checkpoints" / "update-1.best"
    users_own.mkdir()
    assert checkpoints.complete(str(tmp_path)) == [str(whole)]
    save(tmp_path, 2)
    assert users_own.exists() and not unfinished.exists()


def test_a_later_format_is_refused(tmp_path):
    folder = save(tmp_path, 1)
    (folder / "state.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(CheckpointError, match="format version 3"):
        checkpoints.read_state(str(folder))


@pytest.mark.parametrize("name", ["state.json", "variables.index", "variables.data-00000-of-00001"])
def test_damage_names_the_folder(tmp_path, name):
    folder = save(tmp_path, 1)
    (folder / name).write_bytes(b"{\0")
    with pytest.raises(CheckpointError, match="update-00000001 is damaged"):
        checkpoints.read_state(str(folder))
        checkpoints.restore([str(folder)], {"w": tf.Variable(0.0)})


def test_a_folder_that_could_not_be_read_back_is_refused_at_once(tmp_path):
    with pytest.raises(CheckpointError, match="Rename the folder"):
        checkpoints.complete(str(tmp_path / "rate[0.1]"))
