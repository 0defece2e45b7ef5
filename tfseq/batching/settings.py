"""How examples are grouped into updates, and updates divided over devices."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.errors import ConfigError
from tfseq.support.order import ROW_MULTIPLE
from tfseq.support.settings import BadSetting, Count, Section
from tfseq.support.validation import validate

DEFAULT_MAX_TOKENS = 4096
DEVICE_CAPS = ("max_tokens_per_device", "max_sentences_per_device")
# `auto`, until training has found a number. To all else it is a cap that nothing reaches.
AUTO_CAP = 2**31 - 1
_Cap = Annotated[
    Count,
    pydantic.BeforeValidator(
        lambda given: AUTO_CAP if given == "auto" else given,
        json_schema_input_type=Count | Literal["auto"],
    ),
    pydantic.PlainSerializer(lambda cap: "auto" if cap == AUTO_CAP else cap),
]


class Batching(Section):
    """How examples are grouped into updates, and how an update is divided among devices."""

    method: Literal["buckets", "sorted", "packed", "concatenated"] = "buckets"
    """`buckets` makes an update of random rows of about the same length, while `sorted` takes
    neighbours from the pool sorted by length, which needs less padding but varies less. `packed`
    puts several examples into each row. `concatenated` joins them all, and cuts full rows.
    """
    max_tokens: Count | None = None
    """The most tokens in an update, counted as rows times padded length, for each feature
    separately. If you give no size at all, it is 4096.
    """
    max_sentences: Count | None = None
    """The most rows in an update. If `max_tokens` is given too, both limits hold."""
    max_tokens_per_device: _Cap | None = None
    """The most tokens, padding included, that one device takes in one step. A larger update is
    spread over several steps, and its rows stay the same. With `auto`, training lowers it whenever
    a device runs out of memory.
    """
    max_sentences_per_device: Count | None = None
    """The most rows that one device takes in one step."""
    order: Literal["shuffled", "ascending", "descending"] = "shuffled"
    """The order of a training epoch: at random, from the shortest examples to the longest
    (`ascending`), or the reverse. Packing, weights and a temperature need `shuffled`.
    """
    sort_by: str | None = None
    """The feature whose length decides which rows go together. By default it is each row's longest
    feature.
    """
    boundaries: tuple[Count, ...] | None = None
    """For `buckets`: the length at which each bucket after the first begins, as in
    `bucket_by_sequence_length`. By default they are fitted to a sample of the corpus.
    """
    bin_batches: Count | None = None
    """For `sorted` with `max_sentences`: cuts the sorted rows into bins of this many updates, and
    shuffles the rows within each bin. Updates then vary more, and have more padding.
    """
    pool_size: Count | None = None
    """The number of examples that are tokenized and planned together. By default it is about
    65,000: more for large updates, and fewer for long documents.
    """
    fixed_shapes: Count | None = None
    """The most shapes that device batches may have, for XLA, which compiles once for each shape.
    Every text or ids feature then needs `max_length` or `pad_to`, unless it is cut into windows.
    """

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_budget(cls, given: Any) -> Any:
        budgets = ("max_tokens", "max_sentences", *DEVICE_CAPS)
        if isinstance(given, dict) and all(given.get(key) in (None, "auto") for key in budgets):
            return {**given, "max_tokens": DEFAULT_MAX_TOKENS}
        return given

    @pydantic.model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if not (self.max_tokens or self.max_sentences):
            raise ValueError(
                "a device cap divides an update, but no update size is given. "
                "Add max_tokens or max_sentences."
            )
        if self.boundaries is not None:
            if self.method != "buckets":
                raise BadSetting(
                    ["boundaries"], f"boundaries needs method: buckets, but found {self.method}."
                )
            if any(low >= high for low, high in itertools.pairwise(self.boundaries)):
                raise BadSetting(
                    ["boundaries"], f"boundaries is {list(self.boundaries)}. It must increase."
                )
        if self.bin_batches:
            if self.method != "sorted" or not self.max_sentences:
                raise BadSetting(
                    ["bin_batches"], "bin_batches needs method: sorted and max_sentences."
                )
            if self.order != "shuffled":
                raise BadSetting(
                    ["bin_batches"], f"bin_batches would undo order: {self.order}. Remove either."
                )
        return self

    @pydantic.model_validator(mode="after")
    def _packing_counts_tokens(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        for key in ("max_sentences", "max_sentences_per_device", "order", "sort_by"):
            if self.joins_examples and key in changed:
                raise BadSetting(
                    [key],
                    f"{key} does not apply to method: {self.method}, whose rows hold many examples "
                    "of all lengths. Remove it; size updates with max_tokens.",
                )
        return self

    @property
    def joins_examples(self) -> bool:
        """Whether a row holds several."""
        return self.method in ("packed", "concatenated")

    @property
    def finds_cap(self) -> bool:
        return self.max_tokens_per_device == AUTO_CAP

    def with_found_cap(self, cap: int) -> Self:
        return self.model_copy(update={"max_tokens_per_device": cap}) if self.finds_cap else self

    def changed(self, keys: Mapping[str, Any]) -> Self:
        """With other values for some keys, checked anew."""
        try:
            return validate(type(self), self.model_dump() | dict(keys), lambda _: "batching")
        except ConfigError as error:
            raise BadSetting(["batching"], str(error)) from None

    @property
    def row_multiple(self) -> int:
        """What a batch's rows are a multiple of. Packed rows are few and long, so any number is."""
        return ROW_MULTIPLE if self.fixed_shapes and not self.joins_examples else 1

    def unpacked(self) -> Self:
        """Decoding extends a row, so it needs one for each example."""
        return self.model_copy(update={"method": "sorted"}) if self.joins_examples else self

    def check_rows_fit(self, length: int, owner: str) -> None:
        """Refuses a budget or a cap that cannot hold the smallest batch of rows of this length."""
        rows = self.row_multiple
        for key in ("max_tokens", *DEVICE_CAPS):
            found, needed = getattr(self, key), rows * length if "tokens" in key else rows
            if found and found < needed:
                raise BadSetting(
                    ["batching", key],
                    f"{owner} needs room for {rows} x {length} tokens, but batching.{key} is "
                    f"{found}. Raise it to {needed}, or shorten the rows.",
                )
