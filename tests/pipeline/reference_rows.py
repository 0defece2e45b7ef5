"""The rows that the manual promises, worked out slowly with `sentencepiece` and Python's lists.

A case is a dict of the options in `test_pairs.OPTIONS`.
"""

import dataclasses

import sentencepiece

from tests.stored.epochs_v2 import STORED

MODEL = str(STORED / "bpe.model")
PIECES = sentencepiece.SentencePieceProcessor(MODEL)
BOS, EOS = PIECES.bos_id(), PIECES.eos_id()
LENGTH, OVERLAP, LOWEST_SCORE = 12, 3, 0.2
# What the tests' own transform removes.
REMOVED = [PIECES.piece_to_id(each) for each in ("u", "▁du")]


@dataclasses.dataclass(frozen=True)
class Token:
    id: object
    # The template's field or the chat's turn that it belongs to.
    part: int = 0
    is_content: bool = True
    is_trained: bool = False
    word: int = -1
    tag: int = 0


class Dropped(Exception):
    pass


def ids_of(text, case, is_content=True):
    """Sampling skips every merge, and so gives the letters."""
    pieces = PIECES.encode(text, out_type=str)
    if case["sampling"] and is_content:
        pieces = "".join(pieces)
    return [PIECES.piece_to_id(each) for each in pieces]


def tokens_of(record, case):
    def text(content, **fields):
        return [Token(id_, **fields) for id_ in ids_of(content, case, fields.get("is_content", 1))]

    kind, is_prompt = case["kind"], case["mode"] == "infer"
    if kind in ("ids", "frames"):
        return [Token(each) for each in record[kind]]
    if kind == "template":
        tokens = text(record["a"]) + text("ba", is_content=False)
        return tokens + ([] if is_prompt else text(record["b"], part=1, is_trained=True))
    if kind == "chat":
        tokens = []
        for part, turn in enumerate(record["chat"]):
            is_answer = turn["role"] == "assistant"
            tokens += text("bo" if is_answer else "ba", part=part, is_content=False)
            if not (is_prompt and part == len(record["chat"]) - 1):
                tokens += text(turn["content"], part=part, is_trained=is_answer)
                tokens.append(Token(EOS, part, is_content=False))
        return tokens
    if kind in ("tags", "factors"):
        tokens = []
        for word, (content, tag) in enumerate(zip(record["words"], record["tags"], strict=True)):
            for place, id_ in enumerate(ids_of(content, case)):
                has_tag = place == 0 or kind == "factors"
                tokens.append(Token(id_, is_trained=has_tag, word=word, tag=tag * has_tag))
        return tokens
    return text(record["a"])


def rows_of(record, case):
    """The rows of a record's main feature, each a list of tokens. Raises `Dropped`."""
    training = case["mode"] == "train"
    if case["transform"] == "threshold" and record["score"] < LOWEST_SCORE:
        raise Dropped("threshold")
    texts = record["texts"] if case["kind"] == "texts" else [None]
    tokens = [tokens_of(record | ({"a": x} if x is not None else {}), case) for x in texts]
    if case["transform"] == "take_tokens":
        tokens = [[each for each in tokens[0] if each.id not in REMOVED]]
    has_content = [any(each.is_content for each in own) for own in tokens]
    lacks_other = case["other"] == "text" and not record["b"]
    if training and (lacks_other or not (tokens and all(has_content))):
        raise Dropped("empty")
    rows = [row for own in tokens for row in _cut(own, case)]
    return [[Token([each.id for each in row]) for row in rows]] if case["kind"] == "texts" else rows


def _cut(tokens, case):
    kind, mode, overflow = case["kind"], case["mode"], case["overflow"]
    has_mask = kind in ("template", "chat")
    is_prompt, is_text = has_mask and mode == "infer", kind not in ("ids", "frames")
    bos, eos = case["bos"] and is_text, case["eos"] and is_text and not is_prompt
    frames, closes = eos and case["eos_after_cut"], eos and not case["eos_after_cut"]
    if eos and kind == "chat":
        tokens = tokens[:-1]
    whole = list(tokens)
    if closes:
        tokens = [*tokens, Token(EOS, int(kind == "template"), is_content=False)]
    if has_mask:
        tokens = _with_trained_ends(tokens)
    room = LENGTH - bos - frames

    if overflow in ("windows", "stacked"):
        # A window leaves room for the EOS that only the last one gets.
        spare = closes and not has_mask
        size, end = room - spare, len(tokens) - spare
        starts = range(0, max(end - OVERLAP, 1), size - OVERLAP)
        parts = [tokens[at : at + size + (spare and at + size >= end)] for at in starts]
    elif len(tokens) <= room:
        parts = [tokens]
    elif overflow == "drop" and mode == "train":
        raise Dropped("too_long")
    elif _is_split(case) and not is_prompt:
        parts = [tokens[at : at + room] for at in range(0, len(tokens), room)]
        ends_with_mark = is_text and tokens[-1].id == EOS and not case["eos_after_cut"]
        if len(parts[-1]) == 1 and ends_with_mark:
            parts[-1].insert(0, parts[-2].pop())
    else:
        parts = [_truncated(tokens, room, case, is_prompt)]

    if has_mask:
        trained = [part for part in parts if any(each.is_trained for each in part)]
        if mode == "train" and not trained:
            raise Dropped("nothing_to_train_on")
        parts = trained or (parts[:1] if overflow == "split" else parts)

    def framed(part):
        is_earned = has_mask and part and part[-1] is whole[-1] and whole[-1].is_trained
        return [Token(BOS)] * bos + part + [Token(EOS, is_trained=bool(is_earned))] * frames

    return list(map(framed, parts))


def _is_split(case):
    if case["kind"] == "tags" and case["mode"] != "train":
        return case["mode"] == "infer" or case["overflow"] != "truncate"
    return case["overflow"] == "split"


def _with_trained_ends(tokens):
    """The EOS after a trained text is trained on too."""
    return [
        dataclasses.replace(each, is_trained=True) if each.id == EOS and before.is_trained else each
        for before, each in zip([Token(0), *tokens], tokens, strict=False)
    ]


def _truncated(tokens, room, case, is_prompt):
    if case["kind"] == "chat" and is_prompt:
        question = tokens[-1].part - 1
        while len(tokens) > room and tokens[0].part < question:
            tokens = [each for each in tokens if each.part > tokens[0].part]
        while len(tokens) > room:
            tokens.pop(max(at for at, each in enumerate(tokens) if each.is_content))
    if case["kind"] != "template":
        return tokens[:room]
    fields = [[x for x in tokens if x.is_content and x.part == part] for part in (0, 1)]
    sizes = list(map(len, fields))
    while sum(sizes) > room - sum(not each.is_content for each in tokens):
        # Of two that are equally long, the one that was shorter at first loses a token.
        sizes[max((0, 1), key=lambda at: (sizes[at], -len(fields[at]), -at))] -= 1
    cut = fields[0][sizes[0] :] + (fields[1][sizes[1] :] if case["eos_after_cut"] else [])
    return [each for each in tokens if not any(each is gone for gone in cut)][:room]
