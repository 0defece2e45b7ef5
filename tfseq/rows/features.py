"""The settings of one feature: a column of the corpus, and how it becomes a tensor."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.corpus.chats.messages import ASSISTANT
from tfseq.corpus.values import AUTO, ValueSettings, converter
from tfseq.errors import suggest
from tfseq.rows.templates.syntax import MODEL, Template, names_jinja_file, parse_template
from tfseq.support.settings import BadSetting, Count, Names, Natural, absolute_path
from tfseq.tokenizers import AnyTokenizer
from tfseq.tokenizers.sampling.settings import Sampling

LAST = "last"
_SEQUENCE_KEYS = {"max_length", "overflow", "pad_to", "embedding_rows"}
_TEMPLATE_KEYS = {"train_on", "system", "not_special", "template_options"}
_SET_BY_CHAT = {"messages", "tools", "add_generation_prompt"}
_KEYS_OF_TYPE = {
    "text": _SEQUENCE_KEYS
    | _TEMPLATE_KEYS
    | {"tokenizer", "sampling", "bos", "eos", "eos_after_cut", "template", "infer_padding"}
    | {"rank", "default"},
    "ids": _SEQUENCE_KEYS | {"rank", "pad_id", "max_per_token", "default"},
    "frames": {"max_length", "overflow", "pad_to", "width"},
    "label": {"names", "ignore", "rank", "default"},
    "tags": {"names", "ignore", "of", "pieces"},
    "number": {"rank", "max_per_token", "default"},
}


def _template(given: Any, info: pydantic.ValidationInfo) -> Any:
    given = os.fspath(given) if isinstance(given, os.PathLike) else given
    if names_jinja_file(given):
        return absolute_path(given, (info.context or {}).get("folder", ""))
    texts = [*given, *given.values()] if isinstance(given, dict) else [given]
    if given is not None:
        if not all(isinstance(each, str) for each in texts):
            raise ValueError(
                f"found {given!r}, but a template is a text, or a text for each role. In YAML, put "
                "it in quotes."
            )
        parse_template(given)
    return given


class Feature(ValueSettings):
    """One part of an example, and how it becomes a tensor."""

    tokenizer: AnyTokenizer | None = None
    """How a text becomes ids. Every text feature needs one."""
    sampling: Sampling | None = None
    """For a text: makes training split the same word into different subwords each time. It needs a
    `sentencepiece` or `huggingface` tokenizer.
    """
    bos: bool = False
    """Put the id that marks the beginning of a sequence (BOS) before the text. For WordPiece it is
    `[CLS]`.
    """
    eos: bool = False
    """Put the id that marks the end of a sequence (EOS) after the text. For WordPiece it is
    `[SEP]`.
    """
    eos_after_cut: bool | None = None
    """Whether a row that does not reach the end of its text gets the EOS. By default it is false
    for what a model learns to write: a feature with `train_on`, `target`, or the only feature. It
    is true for other inputs, and for an only feature with `mask_tokens` or with a tokenizer that
    frames every input, as BERT's does.
    """
    max_length: Count | None = None
    """The most ids in a row, BOS and EOS included; `pad_to` and `batching.max_tokens` limit a row
    too. In a list of texts, it limits each text. With `task: qa`, the question's default is 64.
    """
    overflow: Literal["drop", "truncate", "split"] = "drop"
    """What training does with an example that is too long: `drop` it, `truncate` it, or `split` it
    into several rows, which only one feature may ask for. Evaluation and inference truncate instead
    of dropping, but split a text that has tags.
    """
    pad_to: Count | None = None
    """Pad every row to this length. By default, rows are padded to the longest in their batch."""
    pad_id: Natural = 0
    """For ids: the id to pad with. A text is padded with its tokenizer's `pad_id`."""
    infer_padding: Literal["right", "left"] = "right"
    """For a text: the side on which inference batches are padded. Use `left` for a model that
    continues a prompt, so that every prompt ends in the last column.
    """
    template: Annotated[Any, pydantic.AfterValidator(_template)] = None
    """Builds the text from several columns, as in `"Question: {question} Answer: {answer}"`. For a
    chat, give `model` for the tokenizer's own Jinja template, the path of a `.jinja` file,
    `chatml`, `llama3`, or a dict with a text for each role, in which `{content}` stands for the
    message.
    """
    template_options: dict[str, pydantic.JsonValue] | None = None
    """For a Jinja template: further variables, such as `{enable_thinking: false}`."""
    train_on: Names = ()
    """The fields of the template, or the roles of a chat, whose tokens count in the loss. Batches
    then have `<feature>_loss_mask`. For a chat, `last` means the last assistant turn alone.
    """
    system: str | None = None
    """For a chat: the system message to put first, if the chat has none of its own. It may
    name constants, as in `{language}`.
    """
    not_special: Names = ()
    """Texts in the template that look like special tokens, but are meant as ordinary text. Without
    this, one that the vocabulary lacks is an error.
    """
    max_per_token: Count | None = None
    """With `task: qa`, for ids or numbers that give each token a list of values: the most values to
    keep for one token.
    """

    @property
    def is_sequence(self) -> bool:
        return self.type in ("text", "ids", "frames")

    @property
    def is_input(self) -> bool:
        """Whether a model reads it, unless that model names its inputs."""
        return self.is_sequence or self.pieces == "all"

    @property
    def parsed_template(self) -> Template | None:
        return None if self.template is None else parse_template(self.template, self.system)

    @property
    def is_jinja(self) -> bool:
        return self.template == MODEL or names_jinja_file(self.template)

    @property
    def trains_last_turn(self) -> bool:
        """Whether `train_on` is `last`, and that is no role or field of the template."""
        template = self.parsed_template
        is_free = template is not None and template.is_chat and LAST not in template.patterns
        return is_free and self.train_on == (LAST,)

    @property
    def trained(self) -> tuple[str, ...]:
        """The fields or roles that `train_on` stands for."""
        return (ASSISTANT,) if self.trains_last_turn else self.train_on

    @pydantic.model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        for key in sorted(changed - _KEYS_OF_TYPE[self.type] - {"type"}):
            raise BadSetting(
                [key], f"{key} does not apply to a feature of type {self.type}. Remove it."
            )
        for key in sorted(changed & _TEMPLATE_KEYS) if self.template is None else ():
            raise BadSetting([key], f"{key} applies only with a `template`. Add one, or remove it.")
        if self.template_options and not self.is_jinja:
            raise BadSetting(
                ["template_options"], "template_options needs a Jinja template. Remove it."
            )
        for key in sorted(_SET_BY_CHAT & (self.template_options or {}).keys()):
            raise BadSetting(["template_options", key], f"each chat sets {key} itself. Remove it.")
        if self.type == "text" and self.tokenizer is None:
            raise ValueError(
                "a text feature needs a tokenizer, such as "
                "`tokenizer: {type: sentencepiece, model: sp.model}`."
            )
        if self.type == "tags" and self.of is None:
            raise ValueError("tags need `of`: the text feature whose words they belong to.")
        if self.names is not None and (not self.names or len(set(self.names)) < len(self.names)):
            raise ValueError(f"names is {list(self.names)}. List each class once.")
        for name in sorted({*self.ignore} & {*(self.names or ())}) if self.names != AUTO else ():
            raise BadSetting(["ignore"], f"{name!r} is in `names` too. Remove it from one.")
        if self.embedding_rows and self.pad_id >= self.embedding_rows:
            raise ValueError(
                f"pad_id {self.pad_id} is outside embedding_rows {self.embedding_rows}. Lower it."
            )
        return self

    @pydantic.model_validator(mode="after")
    def _lists_are_plain(self) -> Self:
        if self.type == "frames" and not self.width:
            raise ValueError("frames need `width`: the numbers in each frame, such as 80.")
        if self.type not in ("text", "label") or not self.rank:
            return self
        if self.rank > 1:
            raise BadSetting(["rank"], f"rank is {self.rank}. For a list, make it 1.")
        if self.type == "label" and not self.names:
            raise ValueError("a list of classes needs `names`, which say how many there are.")
        refused = {
            "ignore": self.ignore,
            "template": self.template,
            "overflow": self.overflow == "split",
            "infer_padding": self.infer_padding == "left",
        }
        for key in filter(refused.get, refused):
            raise BadSetting([key], f"this {key} does not apply to a list. Remove it, or `rank`.")
        return self

    @pydantic.model_validator(mode="after")
    def _default_is_valid(self) -> Self:
        template = self.parsed_template
        if self.default is None:
            return self
        if not template:
            try:
                converter("default", self)(self.default)
            except ValueError as error:
                raise BadSetting(["default"], str(error)) from None
            return self
        fields = [] if template.is_chat else template.names
        given = self.default.items() if isinstance(self.default, dict) else [(None, None)]
        if not all(key in fields and isinstance(each, str) for key, each in given):
            raise BadSetting(
                ["default"],
                f"default is {self.default!r}. With a template, give a text for each field that "
                f"may be missing, by its name: {', '.join(fields) or 'a chat has none'}.",
            )
        return self

    @pydantic.model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if self.pad_to and self.max_length and self.max_length > self.pad_to:
            raise ValueError(
                f"max_length {self.max_length} is more than pad_to {self.pad_to}. "
                "Lower max_length, or leave it out."
            )
        return self

    def length_limit(self, max_tokens: int | None) -> int | None:
        """The most ids in a row, BOS and EOS included. No row can outgrow a whole update."""
        return min(filter(None, (self.max_length, self.pad_to, max_tokens)), default=None)


def tags_of(text: str, features: Mapping[str, Feature]) -> list[str]:
    """The features that tag its words. With any, the text's column is a list of words."""
    return [name for name, each in features.items() if each.of == text]


def check_tags(features: Mapping[str, Feature]) -> None:
    texts = [
        name
        for name, each in features.items()
        if each.type == "text" and not (each.template or each.rank)
    ]
    for name, feature in features.items():
        if feature.of in texts and features[feature.of].default is not None:
            raise BadSetting(["features", feature.of, "default"], "tagged words have no default.")
        if feature.of is not None and feature.of not in texts:
            raise BadSetting(
                ["features", name, "of"],
                f"features.{name}.of is {feature.of!r}, which is no plain text feature. "
                f"{suggest(feature.of, texts) if texts else 'Add one.'}",
            )
