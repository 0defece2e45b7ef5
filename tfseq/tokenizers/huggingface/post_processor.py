"""What a post-processor tells: a model's special tokens, and how it trims offsets."""

from collections.abc import Sequence

import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.base import Offsets
from tfseq.tokenizers.characters import previous
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported, flattened
from tfseq.tokenizers.huggingface.pre_tokenizers import BYTE_CHARACTERS
from tfseq.tokenizers.pairs import Mark, PairLayout

_KNOWN = "BertProcessing", "ByteLevel", "RobertaProcessing", "TemplateProcessing"


class PostProcessor(tf.Module):
    def __init__(self, spec: Spec | None, tokens: Sequence[str]) -> None:
        super().__init__()
        self.bos_id: int | None = None
        self.eos_id: int | None = None
        self.pair_layout: PairLayout | None = None
        # For each step that trims, whether it spares the space that opens a text.
        self._trims: list[bool] = []
        for step in flattened(spec, "processors"):
            if step["type"] not in _KNOWN:
                raise Unsupported(
                    f"the post_processor {step['type']!r} (known: {', '.join(_KNOWN)})"
                )
            if step.get("trim_offsets"):
                self._trims.append(step["add_prefix_space"])
            if step["type"] == "TemplateProcessing":
                self._read_templates(step)
            elif step["type"] != "ByteLevel":
                self._read_marks(step)
        marks: tuple[Mark, ...] = self.pair_layout.marks if self.pair_layout else ()
        for id_ in (self.bos_id or 0, self.eos_id or 0, *(id_ for id_, _ in marks)):
            if not 0 <= id_ < len(tokens):
                raise Unsupported(f"a post_processor with the id {id_}, which no token has")
        if self._trims:
            spaces = "".join(map(chr, charsets.named("whitespace").nonzero()[0]))
            spaces += BYTE_CHARACTERS[ord(" ")]
            self._leading, self._trailing = (
                tf.constant([len(token) - len(strip(token, spaces)) for token in tokens])
                for strip in (str.lstrip, str.rstrip)
            )

    def trim(self, ids: tf.RaggedTensor, starts: tf.RaggedTensor, ends: tf.RaggedTensor) -> Offsets:
        """Leaves the spaces at a token's ends out of its span, if the file asks for that."""
        start, end = starts.values, ends.values
        for spares_first in self._trims:
            leading = tf.gather(self._leading, ids.values)
            trailing = tf.gather(self._trailing, ids.values)
            if spares_first:
                rows = row_numbers(ids)
                is_first = (rows != previous(rows, -1)) | (start == 0)
                leading = tf.where(is_first & (leading == 1), 0, leading)
            start = tf.minimum(start + leading, end)
            end = tf.where(end >= trailing, tf.maximum(end - trailing, start), end)
        return ids, ids.with_values(start), ids.with_values(end)

    def _read_marks(self, step: Spec) -> None:
        self.bos_id, self.eos_id = bos, eos = step["cls"][1], step["sep"][1]
        if step["type"] == "BertProcessing":
            self.pair_layout = PairLayout(((bos, 0),), ((eos, 0),), ((eos, 1),))
        else:
            self.pair_layout = PairLayout(((bos, 0),), ((eos, 0),) * 2, ((eos, 0),), (0, 0))

    def _read_templates(self, step: Spec) -> None:
        runs, _ = _read_template(step, "single")
        self.bos_id = runs[0][0][0] if runs[0] else None
        self.eos_id = runs[-1][0][0] if runs[-1] else None
        runs, types = _read_template(step, "pair")
        # The context must not open a window, since place 0 means "no answer".
        if list(types) == ["A", "B"] and len(runs) == 3 and any(runs[:2]):
            before, between, after = map(tuple, runs)
            self.pair_layout = PairLayout(before, between, after, (types["A"], types["B"]))


def _read_template(step: Spec, name: str) -> tuple[list[list[Mark]], dict[str, int]]:
    """The runs of special tokens around the texts, and the type id of each text."""
    runs: list[list[Mark]] = [[]]
    types = {}
    for item in step[name]:
        if text := item.get("Sequence"):
            types[text["id"]] = text["type_id"]
            runs.append([])
        else:
            token = item["SpecialToken"]
            ids = step["special_tokens"][token["id"]]["ids"]
            runs[-1] += [(id_, token["type_id"]) for id_ in ids]
    return runs, types
