"""For each task, the features that suit some files, and where in the files they are."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfseq.cli.init import columns, splits
from tfseq.cli.init.columns import ColumnGuesser, as_text
from tfseq.cli.init.draft import Remarks
from tfseq.cli.init.sample import SAMPLED, Key, sample_of
from tfseq.cli.init.tokenizer import ChosenTokenizer
from tfseq.corpus.chats.messages import CHAT_PARTS
from tfseq.corpus.formats import FORMATS
from tfseq.corpus.formats.conll import CONLL, CONLLU_COLUMNS, WordLines
from tfseq.corpus.settings import format_of_suffix
from tfseq.corpus.source import CorpusFile, known_encoding
from tfseq.errors import ConfigError
from tfseq.rows.templates.syntax import MODEL

_AUTO = "auto: those of data.train, sorted. A model's folder keeps the list."
# The tag that PyTorch's losses leave out.
_NO_TAG = -100
_CUT = {"max_length": 256, "overflow": "truncate"}


@dataclasses.dataclass
class Plan:
    task: str
    tokenizer: ChosenTokenizer
    features: dict[str, Any] = dataclasses.field(default_factory=dict)
    columns: dict[str, Key] = dataclasses.field(default_factory=dict)
    data: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    remarks: Remarks = dataclasses.field(default_factory=dict)

    def settings(self) -> dict[str, Any]:
        task = {"task": self.task} if self.task == "translation" else {}
        packs = self.task == "language_model" and "prompt" not in self.columns
        batching = {"method": "packed" if packs else "buckets", "max_tokens": 4096}
        return task | {"features": self.features, "data": self.data, "batching": batching}


def plan_for(
    task: str,
    paths: Sequence[str],
    given: Mapping[str, str],
    encoding: str,
    tokenizer: ChosenTokenizer,
    header: bool | None = None,
) -> Plan:
    try:
        known_encoding(encoding)
    except ValueError as error:
        raise ConfigError(f"--encoding: {error}") from None
    plan, by_split = Plan(task, tokenizer), splits.by_split(paths)
    file = CorpusFile(by_split["train"][0], encoding)
    format_ = _format_of(file, task, len(by_split["train"]))
    options: dict[str, Any] = {} if encoding == "utf-8" else {"encoding": encoding}
    if format_ is None:
        if given:
            raise ConfigError(f"{file} is plain lines, which have no columns. Remove --columns.")
        _FEATURES[task](plan, None)
        for mode, own in by_split.items():
            plan.data[mode] = {"files": _line_files(task, own, file.path), **options}
    else:
        options |= {} if format_ == format_of_suffix(file.path) else {"format": format_}
        options |= _choose_columns(plan, file, format_, given, header)
        for mode, own in by_split.items():
            # A test set may lack what is to be predicted, or have placeholders for it.
            left_out = ("target", "label", "tags", "completion") if mode == "infer" else ()
            held = {name: key for name, key in plan.columns.items() if name not in left_out}
            plan.data[mode] = {"path": _one_or_all(own), **options, "columns": held}
    if "eval" in by_split and not splits.is_marked(by_split["eval"][0]):
        plan.remarks["data", "eval"] = "Check this: the file's own name does not say so."
    if tokenizer.remark:
        plan.remarks["features", next(iter(plan.features)), "tokenizer"] = tokenizer.remark
    plan.remarks["batching", "max_tokens"] = "In one update, padding included."
    return plan


def _format_of(file: CorpusFile, task: str, count: int) -> str | None:
    """None for plain lines."""
    format_ = format_of_suffix(file.path)
    if format_ not in (None, "tsv"):
        return format_
    lines = [text for _, text in itertools.islice(file.lines(), SAMPLED)]
    filled = [text for text in lines if text.strip()]
    if task == "tagging":
        has_gaps = len(filled) < len(lines)
        return "conll" if has_gaps or not all("\t" in text for text in filled) else "tsv"
    if format_ or task == "classification" or (task == "translation" and count == 1):
        return "tsv"
    return "jsonl" if task == "chat" else None


def _line_files(task: str, paths: list[str], first: str) -> dict[str, Any]:
    if task != "translation":
        return {"text": _one_or_all(paths)}
    sources, targets = splits.sides(paths, first)
    return {"source": _one_or_all(sources), "target": _one_or_all(targets)}


def _one_or_all(paths: list[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else paths


def _choose_columns(
    plan: Plan, file: CorpusFile, format_: str, given: Mapping[str, str], header: bool | None
) -> dict[str, Any]:
    """Adds the features and their columns, and returns the options of the format."""
    if FORMATS[format_] is CONLL:
        if plan.task != "tagging":
            raise ConfigError(f"{file} has words and their tags. Pass --task tagging.")
        _FEATURES[plan.task](plan, None)
        plan.columns = _conll_columns(WordLines(file))
        plan.columns |= {name: int(key) if key.isdecimal() else key for name, key in given.items()}
        return {}
    names = {
        *columns.KNOWN_NAMES,
        *(each.lower() for each in given.values() if not each.isdecimal()),
    }
    guesser = ColumnGuesser(file.path, sample_of(file, format_, names, header), given)
    _FEATURES[plan.task](plan, guesser)
    if guesser.given:
        raise ConfigError(
            f"--columns names {', '.join(guesser.given)}, but this config reads "
            f"{', '.join(plan.columns)}. Name those."
        )
    if guesser.unused:
        unused = ", ".join(map(str, itertools.islice(guesser.unused, 20)))
        plan.remarks["data", "train", "columns"] = f"Check these. Not read: {unused}."
    return guesser.sample.options


def _conll_columns(lines: WordLines) -> dict[str, Key]:
    if lines.is_numbered and len(lines.usual) == len(CONLLU_COLUMNS):
        return {"text": "form", "tags": "upos"}
    if lines.is_numbered:
        return {"text": 1, "tags": 2}
    return {"text": 0, "tags": max(len(lines.usual) - 1, 1)}


def _translation(plan: Plan, guesser: ColumnGuesser | None) -> None:
    if guesser:
        is_named = guesser.has("source") or guesser.has("target")
        found = [guesser.take(side, as_text) for side in ("source", "target")]
        found = found if is_named else sorted(found, key=list(guesser.sample.columns).index)
        plan.columns = dict(zip(("source", "target"), found, strict=True))
    plan.features["source"] = plan.tokenizer.feature(max_length=256)
    plan.features["target"] = plan.tokenizer.feature(eos=True, max_length=256)
    plan.remarks["features", "source", "max_length"] = (
        "Training drops longer pairs, and counts them."
    )


def _classification(plan: Plan, guesser: ColumnGuesser | None) -> None:
    assert guesser
    label = guesser.take("label", columns.as_label) if guesser.has("label") else None
    texts = ("first", "second") if guesser.has("first", "second") else ("text",)
    plan.columns = {name: guesser.take(name, as_text) for name in texts}
    plan.columns["label"] = guesser.take("label", columns.as_label) if label is None else label
    between = plan.tokenizer.marks.get("eos", " ")
    pair = {"template": f"{{first}}{between}{{second}}"} if len(texts) == 2 else {}
    plan.features["text"] = plan.tokenizer.feature("bos", "eos", **pair, **_CUT)
    plan.features["label"] = {"type": "label", "names": "auto"}
    plan.remarks["features", "label", "names"] = _AUTO


def _tagging(plan: Plan, guesser: ColumnGuesser | None) -> None:
    if guesser:
        plan.columns["text"] = guesser.take("words", columns.as_words, "text")
        plan.columns["tags"] = guesser.take("tags", columns.as_tags)
    plan.features["text"] = plan.tokenizer.feature("bos", "eos", max_length=256, overflow="split")
    plan.features["tags"] = {"type": "tags", "of": "text", "names": "auto"}
    plan.remarks["features", "tags", "names"] = _AUTO
    found = guesser.sample.columns[plan.columns["tags"]] if guesser else []
    if any(isinstance(each, list) and _NO_TAG in each for each in found):
        plan.features["tags"]["ignore"] = [_NO_TAG]


def _language_model(plan: Plan, guesser: ColumnGuesser | None) -> None:
    if guesser and "text" not in guesser.given and guesser.has("prompt", "completion"):
        for name in ("prompt", "context", "completion"):
            if guesser.has(name):
                plan.columns[name] = guesser.take(name, as_text)
        context = "{?{context}\n?}" * ("context" in plan.columns)
        template = f"{{prompt}}\n{context}{{completion}}"
        plan.features["text"] = plan.tokenizer.feature(
            eos=True, template=template, train_on="completion", max_length=1024, overflow="truncate"
        )
        plan.remarks["features", "text", "train_on"] = "The loss leaves out the prompt."
        return
    plan.columns = {"text": guesser.take("text", as_text)} if guesser else {}
    plan.features["text"] = plan.tokenizer.feature(eos=True, max_length=1024, overflow="split")
    plan.remarks["features", "text", "overflow"] = "A longer text becomes several pieces."


def _chat(plan: Plan, guesser: ColumnGuesser | None) -> None:
    assert guesser
    names = _chat_columns(plan, guesser)
    end = plan.tokenizer.marks.get("eos", "").strip()
    if not (end or plan.tokenizer.chat_template):
        raise ConfigError("--tokenizer has no EOS token with which to end a turn. Use another.")
    plain = {
        role: f"{role.title()}: {{content}}{end}\n" for role in ("system", "user", "assistant")
    }
    template = plan.tokenizer.chat_template or plain
    for name in names:
        plan.features[name] = plan.tokenizer.feature(
            template=template,
            train_on="assistant" if len(names) == 1 else "last",
            max_length=2048,
            overflow="truncate",
        )
    plan.remarks["features", names[0], "template"] = (
        "The tokenizer's own."
        if template == MODEL
        else "A chat model needs the one it was tuned with."
    )


def _chat_columns(plan: Plan, guesser: ColumnGuesser) -> list[str]:
    """Finds a preference pair, a whole chat, or a prompt and its answer. Returns the features."""
    is_pair = guesser.has("chosen", "rejected")
    is_whole = not is_pair and (guesser.has("messages") or not guesser.has("prompt", "completion"))
    if is_pair:
        plan.columns = {
            name: guesser.take(name, columns.as_turns) for name in ("chosen", "rejected")
        }
    elif is_whole:
        plan.columns["messages"] = guesser.take("messages", columns.as_chat)
    else:
        plan.columns["messages"] = guesser.take("completion", columns.as_turns)
    names = list(plan.columns)
    if not is_whole and guesser.has("prompt"):
        plan.columns["prompt"] = guesser.take("prompt", columns.as_turns)
    elif is_pair and guesser.has("messages"):
        plan.columns["prompt"] = guesser.take("messages", columns.as_chat)
    # A chat finds these by their names.
    for part in CHAT_PARTS:
        if part in guesser.given:
            plan.columns[part] = guesser.given.pop(part)
        guesser.unused.pop(part, None)
    return names


_FEATURES: dict[str, Callable[[Plan, ColumnGuesser | None], None]] = {
    "translation": _translation,
    "classification": _classification,
    "tagging": _tagging,
    "language_model": _language_model,
    "chat": _chat,
}
