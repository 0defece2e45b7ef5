"""The tokenizer of a new config: the one that --tokenizer names, or one that is yet to be built."""

import os
from typing import Any

from tfseq.support import files
from tfseq.tokenizers import load_tokenizer

_MARK_OF_CHAT_TEMPLATE = {"chatml": "<|im_start|>", "llama3": "<|start_header_id|>"}


class ChosenTokenizer:
    """
    Attributes:
      marks: The text of `bos` and `eos`, for those that it has.
      chat_template: The ready one whose special tokens it has, if any.
      build_options: For `build_vocabularies`. None if there is nothing to build.
    """

    def __init__(self, given: str | None, config_path: str, task: str) -> None:
        model = given or f"{os.path.splitext(config_path)[0]}.model"
        kind = "sentencepiece" if model.endswith(".model") else "huggingface"
        self.settings: dict[str, Any] = {"type": kind, "model": model}
        self.marks, self.chat_template = {"bos": "<s>", "eos": "</s>"}, None
        self.remark = (
            None if given else "Built from data.train. `tfseq vocab --overwrite` builds another."
        )
        self.build_options: dict[str, bool] | None = None
        if not (given or files.is_there(model)):
            # A model that writes text must be able to spell every character.
            self.build_options = {"byte_fallback": task in ("language_model", "chat")}
            return
        loaded = load_tokenizer(self.settings)
        ids = {"bos": loaded.bos_id, "eos": loaded.eos_id}
        specials = {id_: text for text, id_ in loaded.special_tokens.items()}
        self.marks = {role: specials.get(id_, " ") for role, id_ in ids.items() if id_ is not None}
        for name, mark in _MARK_OF_CHAT_TEMPLATE.items():
            if mark in loaded.special_tokens:
                self.chat_template = name

    def feature(self, *marks: str, **settings: Any) -> dict[str, Any]:
        """A text feature, with those of `marks` that this tokenizer has."""
        own = {mark: True for mark in marks if mark in self.marks}
        return {"tokenizer": dict(self.settings), **own, **settings}
