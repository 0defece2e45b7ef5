"""The tokenizer of a new config: the one that --tokenizer names, or one that is yet to be built."""

import os
from typing import Any

from tfseq.rows.templates.syntax import MODEL
from tfseq.tokenizers import load_tokenizer
from tfseq.tokenizers.huggingface.settings import HuggingFaceSettings

_MARK_OF_CHAT_TEMPLATE = {"chatml": "<|im_start|>", "llama3": "<|start_header_id|>"}


class ChosenTokenizer:
    """What the features of a new config must know of their tokenizer.

    Attributes:
      marks: The text of `bos` and `eos`, for those that it has.
      chat_template: `model` if it has its own, or else the ready one whose special tokens it has.
      path_to_build: The model that is to be built, if none was given.
    """

    def __init__(self, given: str | None, config_path: str) -> None:
        model = given or f"{os.path.splitext(config_path)[0]}.model"
        kind = "sentencepiece" if model.endswith(".model") else "huggingface"
        self.settings: dict[str, Any] = {"type": kind, "model": model}
        self.marks, self.chat_template = {"bos": "<s>", "eos": "</s>"}, None
        self.remark = (
            None if given else "Built from data.train. `tfseq vocab --overwrite` builds another."
        )
        self.path_to_build = None if given else model
        if not given:
            return
        loaded = load_tokenizer(self.settings)
        ids = {"bos": loaded.bos_id, "eos": loaded.eos_id}
        specials = {id_: text for text, id_ in loaded.special_tokens.items()}
        self.marks = {role: specials.get(id_, " ") for role, id_ in ids.items() if id_ is not None}
        for name, mark in _MARK_OF_CHAT_TEMPLATE.items():
            if mark in loaded.special_tokens:
                self.chat_template = name
        if kind == "huggingface" and HuggingFaceSettings(**self.settings).chat_templates():
            self.chat_template = MODEL

    def feature(self, *marks: str, **settings: Any) -> dict[str, Any]:
        """A text feature, with those of `marks` that this tokenizer has."""
        own = {mark: True for mark in marks if mark in self.marks}
        return {"tokenizer": dict(self.settings), **own, **settings}
