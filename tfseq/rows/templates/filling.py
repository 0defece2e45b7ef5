"""Chooses each example's runs of parts, and the values that fill them."""

import functools
import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfseq.corpus.chats.messages import SYSTEM
from tfseq.corpus.template_columns import UNTRAINED
from tfseq.rows.settings import RowContext
from tfseq.rows.templates.parts import Origin, Part, Run, stand_apart
from tfseq.rows.templates.specials import SpecialTokens
from tfseq.rows.templates.syntax import (
    CONTENT,
    Pattern,
    Slot,
    Template,
    filled,
    optional_in,
    prompt_of,
    spelled_out,
)
from tfseq.support import graphs
from tfseq.support.ragged import Examples, counts_so_far, joined, row_counts, row_numbers
from tfseq.tokenizers.words import singly

_SPACES = "[" + re.escape("".join(filter(str.isspace, map(chr, range(0x3001))))) + "]+"


class Filled(NamedTuple):
    # The numbers of each example's runs, and a row of values for each of those.
    runs: tf.RaggedTensor
    values: tf.Tensor
    # For each run of a chat, the number of its turn: 0 for the opening and the system message.
    turns: tf.Tensor | None = None


class TextFilling:
    """An example is one run. There is one for each choice of constants and of optional parts."""

    def __init__(
        self, name: str, template: Template, context: RowContext, specials: SpecialTokens
    ) -> None:
        self._name, self._template, self._specials = name, template, specials
        self._feature = feature = context.settings.features[name]
        self.is_prompt = context.mode == "infer" and bool(feature.train_on)
        self._constants = context.settings.constants_of(name)
        choices = dict.fromkeys(
            tuple(given[each] for each in self._constants)
            for given in context.settings.constants or [{}]
            if given.keys() >= {*self._constants}
        )
        self._choices = ["\n".join(choice) for choice in choices]
        self._by_choice = [
            self._runs(dict(zip(self._constants, choice, strict=True))) for choice in choices
        ]
        self.runs = [run for runs in self._by_choice for run in runs]

    @property
    def parts_stand_apart(self) -> bool:
        return all(map(stand_apart, self.runs))

    @property
    def fields(self) -> list[str]:
        """The column in each field, in order."""
        return [slot.name for slot in self._slots]

    def shortest(self) -> Filled:
        """As `__call__`, for each choice of constants, with a letter in each field."""
        count = len(self.runs)
        return Filled(singly(tf.range(count)), tf.fill([count, len(self._slots) or 1], "a"))

    def __call__(self, examples: Examples) -> Filled:
        run, values = self._choice(examples), self._values(examples)
        for place, slot in enumerate(self._slots):
            if slot.around:
                run = 2 * run + tf.cast(values[:, place] == "", tf.int32)
        return Filled(singly(run), values)

    def text(self, examples: Examples) -> tf.Tensor:
        """Each example's values, with spaces between them."""
        return tf.strings.reduce_join(self._values(examples), 1, separator=" ")

    def _values(self, examples: Examples) -> tf.Tensor:
        values = [
            _trimmed(examples[name]) if trim else examples[name] for name, trim, _ in self._slots
        ]
        return tf.stack(values or [tf.zeros_like(examples["index"], tf.string)], 1)

    @functools.cached_property
    def _slots(self) -> list[Slot]:
        pattern = self._pattern(dict.fromkeys(self._constants, ""))
        return [item for item in pattern if isinstance(item, Slot)]

    def _pattern(self, constants: Mapping[str, str]) -> Pattern:
        pattern = filled(self._template.patterns[""], constants)
        return prompt_of(pattern, self._feature.train_on) if self.is_prompt else pattern

    def _runs(self, constants: Mapping[str, str]) -> list[Run]:
        pattern = self._pattern(constants)
        choices = itertools.product(*((None, each) for each in optional_in(pattern)))
        return [
            self._run(spelled_out(pattern, [*filter(None, empty)]), self._feature.train_on)
            for empty in choices
        ]

    def _run(self, pattern: Pattern, trained: tuple[str, ...] = ()) -> Run:
        run, slots, ids = [], itertools.count(), self._specials.ids
        for item in pattern:
            if isinstance(item, Slot):
                origin = Origin.TRAINED_FIELD if item.name in trained else Origin.FIELD
                run.append(Part(origin, slot=next(slots)))
                continue
            for text in self._specials.split(item):
                if text in ids:
                    run.append(Part(Origin.SPECIAL, "", ids[text]))
                else:
                    run.append(Part(Origin.SPACE if text.isspace() else Origin.TEXT, text))
        return run

    def _choice(self, examples: Examples) -> tf.Tensor:
        if not self._constants:
            return tf.zeros_like(examples["index"], tf.int32)
        return graphs.places_among(
            tf.strings.join([examples[name] for name in self._constants], "\n"),
            self._choices,
            f"Found {{}} for {' and '.join(self._constants)}, which no corpus of the config has "
            "among its `constants`. Use one that it has.",
        )


class ChatFilling(TextFilling):
    """A chat is an opening, a run for each turn and, in a prompt, the start of one more.

    The runs of each choice of constants are: each role's when not trained on, each role's when
    trained on, the opening without and with the config's system message, and that start.
    """

    @property
    def parts_stand_apart(self) -> bool:
        pairs = (pair for runs in self._by_choice for pair in itertools.product(runs[:-1], runs))
        return all(stand_apart([*first, *second]) for first, second in pairs)

    @property
    def fields(self) -> list[str]:
        return []

    def shortest(self) -> Filled:
        roles, width = list(self._template.patterns), len(self._by_choice[0])
        turn, opening = roles.index((*self._feature.trained, roles[-1])[0]), 2 * len(roles)
        rows = [[start + opening, start + turn] for start in range(0, len(self.runs), width)]
        return Filled(tf.ragged.constant(rows), tf.fill([2 * len(rows), 1], "a"))

    def __call__(self, examples: Examples) -> Filled:
        chats, roles = examples[self._name], list(self._template.patterns)
        role, is_trained, content = self._read_turns(chats)
        # With a place before the first turn and one after the last, for the other runs to read.
        run_of_turn = tf.pad(role + len(roles) * tf.cast(is_trained, tf.int32), [[1, 1]])
        role = tf.pad(role, [[1, 1]], constant_values=-1)
        content = tf.pad(content, [[1, 1]], constant_values="")

        start, turns = chats.row_starts(), chats.row_lengths()
        has_system = (turns > 0) & (tf.gather(role, start + 1) == [*roles, SYSTEM].index(SYSTEM))
        if self.is_prompt:
            is_answered = tf.gather(role, start + turns) == roles.index(self._feature.trained[0])
            turns -= tf.cast((turns > 0) & is_answered, tf.int64)
        places = tf.ragged.range(turns + 1 + int(self.is_prompt))
        chat = row_numbers(places)
        turn = tf.gather(start, chat) + places.values
        opening = 2 * len(roles)
        run = tf.where(
            places.values > tf.gather(turns, chat), opening + 2, tf.gather(run_of_turn, turn)
        )
        has_system = tf.gather(tf.cast(has_system, tf.int32), chat)
        run = tf.where(places.values == 0, opening + 1 - has_system, run)
        run += tf.gather(self._choice(examples), chat) * len(self._by_choice[0])
        numbers = tf.maximum(tf.cast(places.values, tf.int32) - has_system, 0)
        return Filled(places.with_values(run), tf.gather(content, turn)[:, None], numbers)

    def _read_turns(self, chats: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For every turn: the number of its role, whether it is trained on, and its content."""
        patterns, known = self._template.patterns, self._template.roles
        roles, (names, content) = list(patterns), self._turns(chats)
        message = (
            f"A chat in {self._name} has the role {{}}, which its template lacks. Add it there."
        )
        place = graphs.places_among(names, [*known, *(each + UNTRAINED for each in known)], message)
        role = tf.gather([roles.index(each) for each in known.values()], place % len(known))
        is_trained = tf.gather([each in self._feature.trained for each in roles], role)
        if self._feature.trains_last_turn:
            total = tf.gather(row_counts(chats, is_trained), row_numbers(chats))
            is_trained &= counts_so_far(chats, is_trained) == total
        trims = [Slot(CONTENT, trim=True) in each for each in patterns.values()]
        if any(trims):
            content = tf.where(tf.gather(trims, role), _trimmed(content), content)
        return role, is_trained & (place < len(known)), content

    def text(self, examples: Examples) -> tf.Tensor:
        chats = examples[self._name]
        return joined(chats.with_values(self._turns(chats)[1]), " ")

    def _turns(self, chats: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The role and the content of every turn."""
        turns = chats.values
        message = f"A turn in {self._name} is not two strings. Give its role and its content."
        are_pairs = graphs.require(tf.reduce_all(turns.row_lengths() == 2), message)
        with tf.control_dependencies([are_pairs]):
            return turns.values[::2], turns.values[1::2]

    def _runs(self, constants: Mapping[str, str]) -> list[Run]:
        feature = self._feature
        patterns = {role: filled(each, constants) for role, each in self._template.patterns.items()}
        has_own_bos = feature.bos and not feature.is_jinja
        opening = self._run(() if has_own_bos else (self._template.opening,))
        system: Pattern = ()
        if self._template.system is not None:
            message = "".join(map(str, filled(self._template.system, constants)))
            system = filled(patterns[SYSTEM], {CONTENT: message})
        start = prompt_of(patterns[feature.trained[0]], [CONTENT]) if self.is_prompt else ()
        return [
            *(self._run(each) for each in patterns.values()),
            *(self._run(each, (CONTENT,)) for each in patterns.values()),
            opening,
            [*opening, *self._run(system)],
            self._run(start),
        ]


def _trimmed(texts: tf.Tensor) -> tf.Tensor:
    """As Python's `strip`, and so as Jinja's `trim`."""
    return tf.strings.regex_replace(texts, f"^{_SPACES}|{_SPACES}$", "")
