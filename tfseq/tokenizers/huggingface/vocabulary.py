"""A tokenizer.json's tokens: the model's, and those that were added to it."""

import dataclasses
from collections.abc import Mapping, Sequence

from tfseq.tokenizers.huggingface.parts import Spec, Unsupported


@dataclasses.dataclass(frozen=True)
class AddedToken:
    id: int
    content: str
    special: bool
    normalized: bool
    lstrip: bool
    rstrip: bool


class Vocabulary:
    """The tokens of a tokenizer.json.

    Attributes:
      ids: Of the model's tokens and the added ones.
      tokens: By id. An id that the file skips has an empty token.
    """

    def __init__(self, spec: Spec) -> None:
        model = spec["model"]
        if isinstance(model["vocab"], list):
            tokens = [piece for piece, _ in model["vocab"]]
            entries = list(zip(tokens, range(len(tokens)), strict=True))
            self.unknown = None if model.get("unk_id") is None else tokens[model["unk_id"]]
        else:
            entries, self.unknown = list(model["vocab"].items()), model.get("unk_token")
        self.added = _read_added(spec.get("added_tokens") or [], dict(entries), len(entries))
        entries += [(token.content, token.id) for token in self.added]
        self.ids = dict(entries)
        if not 0 <= min(self.ids.values()) <= max(self.ids.values()) < 2 * len(entries) + 2**16:
            raise Unsupported("ids that are negative, or far beyond the number of tokens")
        self.tokens = [""] * (max(id_ for _, id_ in entries) + 1)
        for token, id_ in entries:
            if self.tokens[id_] not in ("", token):
                raise Unsupported(f"one id, {id_}, for both {self.tokens[id_]!r} and {token!r}")
            self.tokens[id_] = token
        self.unk_id = None if self.unknown is None else self.ids[self.unknown]


def _read_added(specs: Sequence[Spec], ids: Mapping[str, int], size: int) -> list[AddedToken]:
    """Special ones first. As in the reference, those that the model lacks are numbered anew."""
    tokens: dict[str, AddedToken] = {}
    for spec in specs:
        content = spec["content"]
        if spec["single_word"] and not spec["special"]:
            raise Unsupported(f"single_word, which the added token {content!r} has")
        id_ = tokens[content].id if content in tokens else ids.get(content, size)
        if content:
            flags = (spec[key] for key in ("special", "normalized", "lstrip", "rstrip"))
            tokens[content] = AddedToken(id_, content, *flags)
            size = max(size, id_ + 1)
    return sorted(tokens.values(), key=lambda token: not token.special)
