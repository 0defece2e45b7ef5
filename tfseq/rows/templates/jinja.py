"""A feature's Jinja template: its settings, its checks, and the stage that tokenizes its chats."""

from collections.abc import Mapping
from typing import Literal

import tensorflow as tf

from tfseq.corpus.chats.messages import ASSISTANT, USER, Message
from tfseq.corpus.chats.rendering import PartKind, Rendering, part_columns
from tfseq.corpus.chats.sandbox import RenderingError
from tfseq.corpus.chats.template import ChatTemplate, TemplateSettings
from tfseq.corpus.template_columns import joined_contents
from tfseq.errors import ConfigError, DataError
from tfseq.rows.features import Feature
from tfseq.rows.settings import RowContext, RowSettings
from tfseq.rows.templates.parts import Origin, codes_of, in_stretches, is_of_field, with_specials
from tfseq.rows.templates.stages import TemplateTokens
from tfseq.rows.templates.syntax import MODEL, filled
from tfseq.support.json_text import read_text
from tfseq.support.log import logger
from tfseq.support.ragged import Examples, opens_run, row_maxima, row_numbers
from tfseq.tables.schema import ColumnType
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.characters import running_count
from tfseq.tokenizers.words import regroup

# By a part's kind: its origin if it is a text, and if it is a special token.
_ORIGINS = {
    PartKind.TEMPLATE: (Origin.TEXT, Origin.SPECIAL),
    PartKind.CONTENT: (Origin.FIELD, Origin.SPECIAL),
    PartKind.ANSWER: (Origin.TRAINED_FIELD, Origin.TRAINED_SPECIAL),
    PartKind.SEAM: (Origin.TEXT, Origin.SPECIAL),
}


def template_settings(name: str, feature: Feature, tokenizer: Tokenizer) -> TemplateSettings:
    """Reads a feature's template, and gathers what it needs of the tokenizer."""
    owner, files = f"features.{name}.template", feature.tokenizer
    assert files, "a text feature has a tokenizer"
    try:
        is_own = feature.template == MODEL
        sources = (
            files.chat_templates()
            if is_own
            else {"default": read_text(feature.template, "utf-8-sig")}
        )
    except DataError as error:
        raise ConfigError(f"{owner}: {error}") from None
    if "default" not in sources:
        raise ConfigError(
            f"{owner} is {MODEL}, but the tokenizer has no chat template. Use that of a chat "
            "model, or name a .jinja file."
        )
    tokens = {id_: token for token, id_ in tokenizer.special_tokens.items()}
    ids = {"bos_token": tokenizer.bos_id, "eos_token": tokenizer.eos_id}
    named = files.named_tokens() | {key: tokens[id_] for key, id_ in ids.items() if id_ in tokens}
    specials = {token: id_ for id_, token in tokens.items() if token not in feature.not_special}
    return TemplateSettings(owner, sources, named | (feature.template_options or {}), specials)


def rendering_of(
    settings: RowSettings, name: str, mode: str, constants: Mapping[str, str]
) -> Rendering:
    """How the store of a corpus with these constants renders a feature's chats."""
    feature = settings.features[name]
    template = feature.parsed_template
    assert template and feature.tokenizer, "only a feature with a Jinja template is rendered"
    purpose: Literal["assistant", "last", "prompt", "whole"] = "whole"
    if feature.train_on:
        purpose = (
            "prompt" if mode == "infer" else "last" if feature.trains_last_turn else "assistant"
        )
    system = (
        None if template.system is None else "".join(map(str, filled(template.system, constants)))
    )
    own = template_settings(name, feature, feature.tokenizer.load())
    _check(feature, own)
    return Rendering(own, purpose, system, settings.one_row_because(name))


def _check(feature: Feature, settings: TemplateSettings) -> None:
    template = ChatTemplate(settings)
    if feature.train_on and template.lacks_closing:
        raise ConfigError(
            f"{settings.owner} writes nothing after an answer, so a model would not learn to stop. "
            "End each answer with {{ eos_token }}."
        )
    try:
        text = template.text([Message(USER, "a"), Message(ASSISTANT, "b")]).strip()
    except RenderingError:
        return  # The first chat that it refuses is reported with its line.
    for mark, is_there in (("bos", text.startswith), ("eos", text.endswith)):
        if getattr(feature, mark) and not is_there(settings.variables.get(f"{mark}_token", "\0")):
            raise ConfigError(
                f"{settings.owner} writes no {mark.upper()} there, so a served model gets none. "
                f"Remove `{mark}: true`, or add {{{{ {mark}_token }}}} to the template."
            )


class TokenizeRendered(TemplateTokens):
    """Tokenizes the parts into which the store has rendered each chat."""

    def __init__(self, context: RowContext, name: str) -> None:
        super().__init__(context, name, is_chat=True)
        self._columns = [each.name for each in part_columns(name)]
        self.reads = [name, *self._columns]
        self._numbers = self.turn
        if self.feature.train_on and not (self.turn or context.settings.one_row_because(name)):
            self._numbers = self._own.row
            self.writes = {**self.writes, self._own.row: ColumnType(tf.int32, 1, axis=name)}
        template = ChatTemplate(template_settings(name, self.feature, self.tokenizer))
        if (end := template.closing.strip()) and not template.specials.finder.search(end):
            logger.warning(
                f"features.{name}.template ends an answer with {end!r}, which is no special token "
                "of its tokenizer, and so is learnt as plain text. Check that they belong together."
            )

    def tokenize(self, texts: Examples) -> Examples:
        parts, special_ids, kinds, numbers = (texts[each] for each in self._columns)
        is_seam = kinds.values == int(PartKind.SEAM)
        # Each row is tokenized as a text of its own. A seam divides a text as a special token does.
        has_rows = self._numbers == self._own.row
        row = running_count(opens_run(numbers))[1:] if has_rows else row_numbers(parts)
        any_special = next(iter(self.tokenizer.special_tokens.values()), 0)
        neighbours = tf.where(is_seam, any_special, special_ids.values)
        ids = in_stretches(self.tokenizer, parts.values, neighbours, row)
        ids = with_specials(ids, special_ids.values)

        is_special = tf.cast(special_ids.values >= 0, tf.int32)
        table = [[int(each) for each in _ORIGINS[kind]] for kind in PartKind]
        origins = tf.gather_nd(table, tf.stack([kinds.values, is_special], 1))
        by_chat, part = regroup(ids, parts.row_splits), row_numbers(ids)
        codes = by_chat.with_values(tf.gather(codes_of(parts.with_values(origins)), part))
        tokens = {
            self._own.ids: by_chat,
            self._own.unit: codes,
            self._own.is_content: codes.with_values(is_of_field(codes)),
        }
        if self._numbers:
            tokens[self._numbers] = by_chat.with_values(tf.gather(numbers.values, part))
        return tokens

    def whole_text(self, name: str, texts: Examples) -> tf.Tensor:
        return joined_contents(texts[name])

    def opened_turn(self, tokens: Examples) -> tf.Tensor:
        turns = tokens[self.turn]
        return row_maxima(turns, turns.values) + 1
