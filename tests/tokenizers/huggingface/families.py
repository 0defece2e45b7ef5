"""A tiny tokenizer in the style of each family of models, and the comparison with `tokenizers`."""

import functools
import itertools
import json
import random
import re

import sentencepiece
import tensorflow as tf
import tokenizers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

import tfseq
from tests import support

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
# Bits of text on which some part's rules turn.
_BITS = [
    *(" ", " ", " ", " ", "  ", "   ", "\n", "\t", "\r\n", "\xa0", "\u3000", "\x85", "▁"),
    *(
        "ba",
        "ko",
        "Ku",
        "a",
        "e",
        "aaaa",
        "'s",
        "'LL",
        "'ſ",
        "123",
        "4",
        "½",
        ".",
        "...",
        "#",
        "##",
    ),
    *("\u0301", "\u0323", "é", "İ", "ﬁ", "ª", "中", "\u1100\u1161", "\u11a8", "한", "\u09c7\u09be"),
    *("\u200d", "©", "‼", "😀", "क", "\u094d", "\u0958", "\u0600", "\u200b", "\ufeff", "\uffff"),
    *("\0", "\x01", "\U00010d50", "\u1c89", "<unk>", "<tool>", "[x]", "a b", "<|a|>"),
]


def random_texts(count, seed=0):
    """Short seeded texts, with runs of whitespace, and some characters from all of Unicode."""
    rng = random.Random(seed)

    def bit():
        code = rng.randrange(rng.choice([0x300, 0x3400, 0x20000, 0x110000]))
        return rng.choice(_BITS) if rng.random() < 0.85 or 0xD800 <= code < 0xE000 else chr(code)

    return ["".join(bit() for _ in range(rng.randrange(12))) for _ in range(count)]


def long_texts():
    """Words too long for the loop that merges all at once."""
    letters = "".join(support.sentences(40)).replace(" ", "")
    return [f"x{run * n}x" for run in ("a", " ", "ba", "中", "\u0301") for n in (31, 77)] + [
        letters
    ]


@functools.cache
def charsmap(rule="nmt_nfkc"):
    model = sentencepiece.SentencePieceNormalizer(rule_name=rule).serialized_model_proto()
    return sentencepiece_model_pb2.ModelProto.FromString(model).normalizer_spec.precompiled_charsmap


def trained(model, normalizer=None, splitter=None, decoder=None, added=(), **options):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    options = {"vocab_size": 600, "special_tokens": SPECIALS, "show_progress": False, **options}
    if isinstance(model, models.Unigram):
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
    else:
        is_bpe = isinstance(model, models.BPE)
        trainer = (trainers.BpeTrainer if is_bpe else trainers.WordPieceTrainer)(**options)
    lines = support.sentences(200) + random_texts(200, seed=9)
    tokenizer.train_from_iterator([line.replace("<unk>", "") for line in lines], trainer)
    if isinstance(model, models.Unigram):
        tokenizer = edited(tokenizer, _round_scores)
    tokenizer.decoder = decoder
    tokenizer.add_tokens(list(added))
    return tokenizer


def _round_scores(spec):
    """For many ties, among numbers that every JSON parser reads alike."""
    spec["model"]["vocab"] = [[piece, round(4 * n) / 4] for piece, n in spec["model"]["vocab"]]


def on_bytes(splitter, normalizer=None, added=(), **options):
    model, alphabet = models.BPE(**options), pre.ByteLevel.alphabet()
    return trained(
        model, normalizer, splitter, decoders.ByteLevel(), added, initial_alphabet=alphabet
    )


def edited(tokenizer, edit):
    spec = json.loads(tokenizer.to_str())
    edit(spec)
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


def roberta():
    tokenizer = on_bytes(pre.ByteLevel(add_prefix_space=False))
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, False)
    return tokenizer


def smollm():
    """Its vocabulary lacks some bytes."""
    splitter = pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)])
    return trained(models.BPE(), None, splitter, decoders.ByteLevel())


def modernbert():
    added = ["  ", "   ", "[x]", "e\u0301", "a b", "|a|", AddedToken("<tool>", normalized=False)]
    tokenizer = on_bytes(pre.ByteLevel(add_prefix_space=True), norm.NFC(), added)
    tokenizer.add_special_tokens([AddedToken("<|a|>", normalized=True)])
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=True)
    return tokenizer


def llama3():
    """As in a converted model, a token has a merge for each way to cut it, or else none."""

    def convert(spec):
        vocab = spec["model"]["vocab"]
        cuts = [[token[:n], token[n:]] for token in vocab for n in range(1, len(token))]
        merges = [cut for cut in cuts if {*cut} <= vocab.keys() and "".join(cut) not in SPECIALS]
        # In any order, so that a merge can make way for one of a lower rank.
        spec["model"]["merges"] = random.Random(0).sample(merges, len(merges) * 9 // 10)

    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    splitter = pre.Sequence([pre.Split(Regex(LLAMA3), "isolated"), bytes_only])
    return edited(on_bytes(splitter, ignore_merges=True), convert)


def _with_byte_fallback(normalizer, splitter, added=()):
    def add_bytes(spec):
        vocab = spec["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
        # Runs of spaces merge, as they do in these models.
        spec["model"]["merges"].insert(0, ["▁", "▁"])
        vocab["▁▁"] = len(vocab)

    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    tokenizer = edited(trained(model, None, pre.Metaspace(), decoder), add_bytes)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.add_tokens(list(added))
    tokenizer.add_special_tokens([AddedToken("<|end|>", rstrip=True, normalized=False)])
    return tokenizer


def llama2():
    normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    return _with_byte_fallback(normalizer, None, ["[x]", AddedToken("<tool>", normalized=False)])


def mistral():
    splitter = pre.Metaspace(prepend_scheme="first", split=False)
    added = [AddedToken("<tool>", lstrip=True), AddedToken("[x]", rstrip=True)]
    return _with_byte_fallback(None, splitter, added)


def bert():
    model = models.WordPiece(unk_token="<unk>", max_input_chars_per_word=20)
    parts = norm.BertNormalizer(), pre.BertPreTokenizer(), decoders.WordPiece()
    tokenizer = trained(model, *parts, ["Ku"])
    tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def xlmr():
    splitter = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
    parts = norm.Precompiled(charsmap()), splitter, decoders.Metaspace()
    tokenizer = trained(models.Unigram(), *parts)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    return tokenizer


def t5():
    """As newer versions of transformers convert it."""
    steps = norm.Precompiled(charsmap()), norm.Strip(left=False), norm.Replace(Regex(" {2,}"), "▁")
    splitter = pre.Metaspace(prepend_scheme="first")
    tokenizer = trained(models.Unigram(), norm.Sequence([*steps]), splitter, decoders.Metaspace())
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s>", "$A </s> $B </s>", [("</s>", 2)]
    )
    return tokenizer


def across_words():
    """Its tokens span spaces, so its lines must stay whole."""
    return trained(models.BPE(unk_token="<unk>", fuse_unk=True), norm.Strip(), limit_alphabet=60)


MAKERS = roberta, smollm, modernbert, llama3, llama2, mistral, bert, xlmr, t5, across_words
FAMILIES = {make.__name__: functools.cache(make) for make in MAKERS}


def saved(reference, folder):
    """The settings for a reference, which is written into the folder."""
    reference.save(str(folder / "tokenizer.json"))
    return {"type": "huggingface", "model": str(folder / "tokenizer.json")}


class Pair:
    """tfseq's tokenizer and the reference for the same file."""

    def __init__(self, settings, path=None):
        self.tokenizer = tfseq.load_tokenizer(settings)
        self.reference = tokenizers.Tokenizer.from_file(path or settings["model"])
        self.reference.no_truncation()
        self.reference.no_padding()
        self.reference.encode_special_tokens = True

    def expected(self, texts):
        return [self.reference.encode(text, add_special_tokens=False) for text in texts]

    def differences(self, texts):
        """The texts whose ids, offsets or decoding differ, by which of those it is."""
        found = self.tokenizer.encode_with_offsets(texts)
        decoded = self.tokenizer.from_ids(found[0]).numpy()
        rows = zip(*map(as_lists, found), decoded, strict=True)
        wrong = {"ids": [], "offsets": [], "decoded": []}
        for text, row, expected in zip(texts, rows, self.expected(texts), strict=True):
            ids, starts, ends, decoded = row
            if ids != expected.ids:
                wrong["ids"].append(text)
            elif [*zip(starts, ends, strict=True)] != expected.offsets and self.aligns(text):
                wrong["offsets"].append(text)
            if decoded.decode() != self.reference.decode(ids, skip_special_tokens=False):
                wrong["decoded"].append(text)
        return {key: found for key, found in wrong.items() if found}

    def aligns(self, text):
        """The reference loses count after a character that Precompiled or BPE has dropped."""
        normalizer, splitter = self.reference.normalizer, self.reference.pre_tokenizer
        if "Precompiled" in str(normalizer):
            return not re.search("[\x01-\x08\x0b\x0e-\x1f\x7f\x8f\x9f]", text)
        if "ByteLevel" not in str(splitter):
            return True
        pieces = "".join(piece for piece, _ in splitter.pre_tokenize_str(text))
        return all(self.reference.token_to_id(each) is not None for each in set(pieces))


def as_lists(rows):
    """`to_list`, in a fraction of the time."""
    values = rows.values.numpy().tolist()
    return [
        values[start:end] for start, end in itertools.pairwise(rows.row_splits.numpy().tolist())
    ]


def as_ragged(rows):
    return tf.ragged.constant(rows, tf.int32, ragged_rank=1)
