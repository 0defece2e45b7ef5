"""Applies the other files of a model's folder to its tokenizer.json, as transformers does."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfseq.tokenizers.huggingface.parts import Spec

# These classes of transformers take a tokenizer.json's normalizer and pre-tokenizer as they are.
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_LISTS_OF_TOKENS = ("additional_special_tokens", "extra_special_tokens")
_NAMED = tuple(f"{each}_token" for each in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
# By a part of tokenizer.json and its type: the keys of the config that replace its own.
_OVERRIDES = {
    ("normalizer", "BertNormalizer"): {
        "do_lower_case": "lowercase",
        "strip_accents": "strip_accents",
        "tokenize_chinese_chars": "handle_chinese_chars",
    },
    ("pre_tokenizer", "ByteLevel"): {"add_prefix_space": "add_prefix_space"},
    ("post_processor", "RobertaProcessing"): {
        "add_prefix_space": "add_prefix_space",
        "trim_offsets": "trim_offsets",
    },
}


def folder_settings(spec: Spec, config: Spec, special_tokens_map: Spec) -> dict[str, Any]:
    """tokenizer_config.json, with the special tokens that the other files name."""
    padding = {"pad_token": (spec.get("padding") or {}).get("pad_token")}
    # A config with `added_tokens_decoder` is of the newer kind, which holds all by itself.
    is_whole = "added_tokens_decoder" in config
    settings: dict[str, Any] = {}
    for layer in (padding, config) if is_whole else (padding, config, special_tokens_map):
        settings |= {key: each for key, each in layer.items() if each or key not in _NAMED}
    return settings


def content_of(token: Any) -> str | None:
    """A token is written as its text, or as that with its flags."""
    return token.get("content") if isinstance(token, dict) else token


def configured(spec: Spec, settings: Spec) -> dict[str, Any]:
    """The tokenizer.json with the tokens and the options of `folder_settings`."""
    changed = dict(spec)
    if settings.get("tokenizer_class") not in _GENERIC_CLASSES:
        for (part, kind), names in _OVERRIDES.items():
            if (spec.get(part) or {}).get("type") == kind:
                given = {own: settings[key] for key, own in names.items() if key in settings}
                changed[part] = {**spec[part], **given}
    listed = spec.get("added_tokens") or []
    added = {each["content"]: each for each in listed}
    decoder = settings.get("added_tokens_decoder") or {}
    for id_ in sorted(decoder, key=int):
        token = decoder[id_]
        known = added.get(token["content"]) or _added(token["content"], token.get("special", False))
        added[token["content"]] = known | {key: token[key] for key in _FLAGS if key in token}
    for token in _special_tokens(settings):
        flags = token if isinstance(token, dict) else {}
        own = {key: flags[key] for key in _FLAGS if key in flags and key != "special"}
        added.setdefault(content_of(token), _added(content_of(token), is_special=True) | own)
    if added != {each["content"]: each for each in listed}:
        changed["added_tokens"] = list(added.values())
    return changed


def _special_tokens(settings: Spec) -> Iterator[Any]:
    yield from filter(None, map(settings.get, _NAMED))
    for key in _LISTS_OF_TOKENS:
        tokens = settings.get(key) or ()
        yield from tokens.values() if isinstance(tokens, Mapping) else tokens


def _added(content: str | None, is_special: bool) -> dict[str, Any]:
    flags = dict.fromkeys(_FLAGS, False) | {"special": is_special, "normalized": not is_special}
    return {"content": content, **flags}
