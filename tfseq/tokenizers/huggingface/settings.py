"""The settings of `type: huggingface`."""

import functools
from typing import Any, Literal, Self

import pydantic
import tensorflow as tf

from tfseq.errors import VocabularyError
from tfseq.support.json_text import read_text
from tfseq.support.settings import BadSetting, Path
from tfseq.tokenizers.huggingface import files, folder
from tfseq.tokenizers.huggingface.parts import Unsupported
from tfseq.tokenizers.huggingface.tokenizer import HuggingFaceTokenizer
from tfseq.tokenizers.huggingface.vocabulary import Vocabulary
from tfseq.tokenizers.settings import TokenizerSettings

_ROLES = "bos", "eos", "pad"


class HuggingFaceSettings(TokenizerSettings):
    """A pretrained model's `tokenizer.json`, with the same ids as in Hugging Face's libraries."""

    type: Literal["huggingface"]
    model: Path
    """A `tokenizer.json`, a folder that holds one, or `hf://owner/name` to download one."""
    revision: str | None = None
    """For `hf://`: the commit, tag or branch to download. By default it is `main`."""
    config: Path | None = None
    """The `tokenizer_config.json`. By default it is the one beside the model, if there is one."""
    special_tokens_map: Path | None = None
    """The `special_tokens_map.json`. By default it is the one beside the model, if there is one."""
    chat_template: Path | None = None
    """The `chat_template.jinja`, for `template: model`. By default it is the one beside the model
    or, if there is none, the template in the config.
    """
    as_is: bool = False
    """Use `tokenizer.json` as it is, and take only `bos_token`, `eos_token` and `pad_token` from
    the config. By default the other files may add tokens and set options such as `do_lower_case`,
    as in `transformers`.
    """
    bos_token: str | None = None
    """The token that `bos: true` adds. By default it is the one that the model's files name."""
    eos_token: str | None = None
    """The token that `eos: true` adds, such as `<|endoftext|>`. By default it is the one that the
    model's files name.
    """
    pad_token: str | None = None
    """The token to pad with. By default it is the one that the model's files name, or else id 0."""

    pieces_hold_spaces = True

    @pydantic.model_validator(mode="after")
    def _revision_is_on_the_hub(self) -> Self:
        if self.revision and not self.model.startswith(files.HUB):
            raise BadSetting(
                ["revision"], f"revision needs a model such as {files.HUB}owner/name. Remove it."
            )
        return self

    def load(self) -> HuggingFaceTokenizer:
        paths = {key: path for key, path in self.files().items() if key != "chat_template"}
        contents = tuple((key, path, files.read(path)) for key, path in paths.items())
        named = tuple((role, getattr(self, f"{role}_token")) for role in _ROLES)
        return _load(contents, named, self.as_is)

    def as_released(self) -> Self:
        return self.model_copy(update={"as_is": True})

    def check(self) -> None:
        self.load()

    def files(self) -> dict[str, str]:
        found = files.locate(self.model, self.revision)
        given = {
            key: getattr(self, key) for key in ("config", "special_tokens_map", "chat_template")
        }
        return found | {key: path for key, path in given.items() if path}

    def chat_templates(self) -> dict[str, str]:
        if path := self.files().get("chat_template"):
            return {"default": read_text(path, "utf-8-sig")}
        found = self._parsed("config").get("chat_template") or []
        if isinstance(found, list):
            return {each["name"]: each["template"] for each in found}
        return found if isinstance(found, dict) else {"default": found}

    def named_tokens(self) -> dict[str, str]:
        saved = folder.folder_settings({}, *map(self._parsed, ("config", "special_tokens_map")))
        named = {key: folder.content_of(saved[key]) for key in saved if key.endswith("_token")}
        return {key: each for key, each in named.items() if isinstance(each, str)}

    def _parsed(self, key: str) -> dict[str, Any]:
        path = self.files().get(key)
        return files.parse(path, files.read(path)) if path else {}

    def with_local_files(self) -> Self:
        return self.model_copy(update={**self.files(), "revision": None})


# A config's check and each of its pipelines ask for the same tokenizer, which takes seconds.
@functools.lru_cache(maxsize=2)
def _load(
    contents: tuple[tuple[str, str, bytes], ...],
    named: tuple[tuple[str, str | None], ...],
    as_is: bool,
) -> HuggingFaceTokenizer:
    """`contents` has each file's key, path and bytes, and `named` each role's token, if given."""
    parsed = {key: files.parse(path, content) for key, path, content in contents}
    path, spec, saved = contents[0][1], parsed["model"], parsed.get("config", {})
    if not isinstance(spec.get("model"), dict):
        raise VocabularyError(
            f"{path} has no `model`, so it is not a {files.TOKENIZER}. Name that file, which "
            "`save_pretrained` of a fast tokenizer in transformers writes."
        )
    try:
        if not as_is:
            saved = folder.folder_settings(spec, saved, parsed.get("special_tokens_map", {}))
            spec = folder.configured(spec, saved)
        found = (
            (role, own or folder.content_of(saved.get(f"{role}_token"))) for role, own in named
        )
        roles = [(role, str(token)) for role, token in found if token is not None]
        vocabulary = Vocabulary(spec)
        for role, token in roles:
            if token not in vocabulary.ids:
                raise VocabularyError(
                    f"{path} has no token {token!r}, which the settings or its {files.CONFIG} "
                    f"give as {role}_token. Set `{role}_token` to one that it has."
                )
        ids = {role: vocabulary.ids[token] for role, token in roles}
        # Its tables outlive whatever function is being traced.
        with tf.init_scope():
            return HuggingFaceTokenizer(spec, vocabulary, ids)
    except Unsupported as error:
        raise VocabularyError(
            f"{path} has {error}. tfseq cannot run that exactly. Tokenize beforehand and use "
            "`type: ids`, or write a tokenizer plug-in."
        ) from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else repr(error)
        raise VocabularyError(f"{path} is damaged: {cause}. Download it again.") from error
