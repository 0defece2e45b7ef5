"""The script of each character, as the OpenNMT Tokenizer sees it.

Most characters have their own. Some take the script of the character before them: always, as
accents do, or if it is among those that share them, as ー is shared by Hiragana and Katakana.
"""

import numpy as np
import tensorflow as tf

from tfseq.tokenizers.characters import carry_forward, look_up, previous, unicode_tables

# In the table, scripts count up from 0, and the groups that share a character count down.
INHERITED, FIRST_SHARED = -1, -2


def scripts_of(characters: tf.Tensor) -> tf.Tensor:
    """The first character must have a script of its own."""
    entries = look_up(unicode_tables("opennmt")["scripts"], characters)
    # A repeat changes nothing, so a long run of one character costs no more than one.
    decides = (entries != INHERITED) & (entries != previous(entries, INHERITED))
    entries = tf.boolean_mask(entries, decides)
    shared = tf.where(entries <= FIRST_SHARED)
    before = tf.gather_nd(entries, shared - 1)
    chosen = _choose(FIRST_SHARED - tf.gather_nd(entries, shared), before)
    entries = tf.tensor_scatter_nd_update(entries, shared, chosen)
    return tf.gather(entries, tf.cumsum(tf.cast(decides, tf.int32)) - 1)


def _choose(groups: tf.Tensor, before: tf.Tensor) -> tf.Tensor:
    """The scripts of shared characters, given the entry before each, which may be shared too.

    Each is a map from the script before it to its own. Composing maps at doubling distances
    settles a chain of n in log n rounds.
    """
    table = _transitions()
    last = table.shape[1] - 1
    is_settled = before >= 0
    given = tf.where(is_settled[:, None], tf.minimum(before, last)[:, None], tf.range(last + 1))
    maps = tf.gather(table.reshape(-1), groups[:, None] * (last + 1) + given)
    places = tf.range(tf.size(groups))
    longest = tf.reduce_max(places - carry_forward(places, is_settled))

    def double(maps: tf.Tensor, distance: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        earlier = tf.gather(maps, tf.maximum(places - distance, 0))
        return tf.gather(maps, earlier, batch_dims=1), 2 * distance

    maps, _ = tf.while_loop(lambda _, distance: distance <= longest, double, (maps, 1))
    return maps[:, 0]


def _transitions() -> np.ndarray:
    """By group and previous script. The last column stands for every script in no group."""
    groups = unicode_tables("opennmt")["shared"]
    before = np.arange(max(map(max, groups)) + 2)
    return np.array([np.where(np.isin(before, each), before, each[0]) for each in groups], np.int32)
