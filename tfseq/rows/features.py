"""The settings of one feature: a column of the corpus, and how it becomes a tensor."""

from typing import Annotated, Literal, Self

import pydantic

from tfseq.config.tokenizers import TokenizerConfig
from tfseq.support.settings import Count, Natural, Section

_SEQUENCE_KEYS = {"max_length", "overflow", "pad_to", "embedding_rows"}
_KEYS_OF_TYPE = {
    "text": _SEQUENCE_KEYS | {"tokenizer", "bos", "eos"},
    "ids": _SEQUENCE_KEYS | {"rank", "pad_id", "max_per_token"},
    "label": {"names"},
    "number": {"rank", "max_per_token"},
}


class Feature(Section):
    type: Literal["text", "ids", "label", "number"] = "text"
    tokenizer: TokenizerConfig | None = None
    bos: bool = False
    eos: bool = False
    max_length: Count | None = None
    overflow: Literal["drop", "truncate", "split"] = "drop"
    pad_to: Count | None = None
    embedding_rows: Count | None = None
    # A label's id is its place in this list. Without it, labels are the ids themselves.
    names: tuple[Annotated[str, pydantic.Field(coerce_numbers_to_str=True)], ...] | None = None
    # How deeply an example's ids are nested. By default, as in the corpus.
    rank: Count | None = None
    pad_id: Natural = 0
    # With `task: qa`, ids and numbers that have a rank go with the tokens. This caps their lists.
    max_per_token: Count | None = None

    @property
    def is_sequence(self) -> bool:
        return self.type in ("text", "ids")

    @pydantic.model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        for key in sorted(changed - _KEYS_OF_TYPE[self.type] - {"type"}):
            raise ValueError(f"{key} does not apply to a feature of type {self.type}. Remove it.")
        if self.type == "text" and self.tokenizer is None:
            raise ValueError(
                "a text feature needs a tokenizer, such as "
                "`tokenizer: {type: sentencepiece, model: sp.model}`."
            )
        if self.names is not None and (not self.names or len(set(self.names)) < len(self.names)):
            raise ValueError(f"names is {list(self.names)}. List each class once.")
        if self.embedding_rows and self.pad_id >= self.embedding_rows:
            raise ValueError(
                f"pad_id {self.pad_id} is outside embedding_rows {self.embedding_rows}. Lower it."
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
