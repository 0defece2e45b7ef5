"""What every kind of tokenizer promises."""

import json
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq import cli
from tfseq.tokenizers import looks_like_pieces
from tfseq.tokenizers.words import by_word

TEXTS = ["ba ko  dä", "", "Ba, ☃ko-ku 12!", "東京タワー ｟a b｠"]


def test_blank_lines_and_no_lines_give_typed_empty_rows(settings):
    tokenizer = tfseq.load_tokenizer(settings)
    for texts in ([], ["", " ", "\t", "\xa0 \u3000"]):
        ids, pieces = tokenizer.encode(texts), tokenizer.tokenize(tf.constant(texts, tf.string))
        assert ids.to_list() == pieces.to_list() == [[]] * len(texts)
        assert (ids.dtype, pieces.dtype) == (tf.int32, tf.string)
        assert ids.row_splits.dtype == pieces.row_splits.dtype == tf.int64
        for decoded in (tokenizer.decode(ids), tokenizer.detokenize(pieces)):
            assert decoded.numpy().tolist() == [b""] * len(texts)


def test_ids_are_in_range_and_independent_of_the_batch(settings, awkward_lines):
    tokenizer = tfseq.load_tokenizer(settings)
    texts = [b"ba\xff ko", b"\xe2\x82", b"\xed\xa0\x80 \xc0\x00", *awkward_lines]
    ids = tokenizer.encode(texts)
    assert 0 <= np.min(ids.values) <= np.max(ids.values) < tokenizer.vocab_size
    assert tokenizer.tokenize(texts).row_lengths().numpy().tolist() == list(map(len, ids.to_list()))
    assert tokenizer.encode(texts[::-7]).to_list() == ids.to_list()[::-7]
    assert [tokenizer.encode([text]).to_list()[0] for text in texts[:8]] == ids.to_list()[:8]


def test_one_long_line_among_many_needs_no_mask_of_both_sizes(settings):
    """Such a mask would have 5 billion entries here."""
    tokenizer, long = tfseq.load_tokenizer(settings), "☃a." * 40_000
    ids = tokenizer.encode([long, *(f"☃{number}" for number in range(40_000))])
    assert ids[0].numpy().tolist() == tokenizer.encode([long]).values.numpy().tolist()


def test_decoding_leaves_out_marks_and_padding(settings):
    tokenizer = tfseq.load_tokenizer(settings)
    (ids,) = tokenizer.encode(["ba ko"]).to_list()
    marked = [[tokenizer.bos_id, *ids, tokenizer.eos_id, tokenizer.pad_id, tokenizer.pad_id]]
    for given in (marked, np.array(marked), tf.constant(marked), tf.ragged.constant(marked)):
        assert tokenizer.decode(given).numpy().tolist() == [b"ba ko"]
    assert tokenizer.detokenize(tokenizer.tokenize(["ba ko", "ba"]).to_tensor())[1] == b"ba"


def test_special_tokens_are_listed_and_do_not_change_their_neighbours(settings):
    tokenizer = tfseq.load_tokenizer(settings)
    specials = tokenizer.special_tokens
    bos, eos = ("[CLS]", "[SEP]") if settings["type"] == "wordpiece" else ("<s>", "</s>")
    assert (specials[bos], specials[eos]) == (tokenizer.bos_id, tokenizer.eos_id)
    assert tokenizer.pad_id in specials.values() and len(specials) <= 5
    if settings["type"] in ("wordpiece", "sentencepiece"):
        found = tokenizer.encode_between(TEXTS, [-1, 2, 3, -1], [2, -1, 3, -1])
        for one, other in zip(found, tokenizer.encode_with_offsets(TEXTS), strict=True):
            assert one.to_list() == other.to_list()


@pytest.mark.slow
def test_runs_in_the_input_function_of_a_strategy(settings):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        tokenizer = tfseq.load_tokenizer(settings)
    texts = tf.data.Dataset.from_tensors(TEXTS).repeat(2)
    batches = strategy.distribute_datasets_from_function(lambda _: texts.map(tokenizer.encode))
    found = [each.to_list() for each in strategy.experimental_local_results(next(iter(batches)))]
    assert found == [tokenizer.encode(TEXTS).to_list()] * 2


@pytest.mark.slow
def test_batches_of_raw_text_equal_those_of_tokenized_files(settings, awkward_lines, tmp_path):
    raw = support.write_lines(tmp_path / "raw", support.sentences(99, seed=1) + awkward_lines[:200])
    pieces, ids = str(tmp_path / "pieces"), str(tmp_path / "ids")

    def config(tokenizer, path):
        return {
            "features": {"text": {"tokenizer": tokenizer}},
            "data": {"train": {"files": {"text": path}}},
            "batching": {"method": "sorted", "max_tokens": 256},
        }

    def batches(config):
        return [
            (each["index"].tolist(), [row[:n].tolist() for row, n in rows])
            for each in tfseq.make_input_fn(config, "train", epochs=1)().as_numpy_iterator()
            for rows in [zip(each["text_ids"], each["text_length"], strict=True)]
        ]

    (tmp_path / "raw.yaml").write_text(json.dumps(config(settings, raw)))
    command = ["tokenize", f"--config={tmp_path / 'raw.yaml'}", f"--input={raw}"]
    assert cli.run([*command, f"--output={pieces}"]) == 0
    assert cli.run([*command, f"--output={ids}", "--ids"]) == 0
    fields = [pathlib.Path(path).read_bytes().split() for path in (pieces, ids)]
    id_of = dict(zip(*fields, strict=True))
    listed = support.write_lines(tmp_path / "list", ["<blank>", *map(bytes.decode, id_of)])
    original_id = [None, *map(int, id_of.values())]

    offline = batches(config({"type": "whitespace", "vocabulary": listed}, pieces))
    translated = [
        (index, [[original_id[i] for i in row] for row in rows]) for index, rows in offline
    ]
    assert len(offline) > 3
    assert translated == batches(config(settings, raw))


_WITHOUT_TFSEQ = f"""
import json, sys
import tensorflow as tf, tensorflow_text

folder, dispatcher, texts = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
worker = tf.data.experimental.service.WorkerServer(
    tf.data.experimental.service.WorkerConfig(dispatcher)
)
{support.SERVE_IN_BOTH_LOADERS}
sys.stdin.read()
"""


@pytest.mark.slow
def test_another_process_gives_the_same_ids_without_the_source_files(all_kinds, tmp_path):
    """From a moved SavedModel in both loaders, and as a worker of the tf.data service."""
    source = pathlib.Path(all_kinds["unigram"]["model"]).parent
    copy = shutil.copytree(source, tmp_path / "files")
    module = tf.Module()
    module.tokenizers = {
        name: tfseq.load_tokenizer(json.loads(json.dumps(each).replace(str(source), str(copy))))
        for name, each in all_kinds.items()
    }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "texts")], autograph=False)
    def serve(texts):
        results = {}
        for name, tokenizer in module.tokenizers.items():
            ids = tokenizer.encode(texts)
            results |= {name: ids.to_tensor(-1), f"{name}_text": tokenizer.decode(ids)}
        return results

    def plain(results):
        lists = {key: value.numpy().tolist() for key, value in results.items()}
        return json.loads(json.dumps(lists, default=bytes.decode))

    expected = plain(serve(TEXTS))
    tf.saved_model.save(module, tmp_path / "saved", signatures=serve)
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    shutil.rmtree(copy)

    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.split("://")[1]
    command = [sys.executable, "-c", _WITHOUT_TFSEQ, moved, address, json.dumps(TEXTS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline()) == [expected, expected]
            dataset = tf.data.Dataset.from_tensors(TEXTS).map(serve)
            remote = dataset.apply(service.distribute("parallel_epochs", dispatcher.target))
            assert list(map(plain, remote)) == [expected]
        finally:
            process.kill()


def test_the_fingerprint_follows_content_and_rules_but_not_paths(all_kinds, tmp_path):
    fingerprints = [tfseq.load_tokenizer(each).fingerprint for each in all_kinds.values()]
    for name, change in (
        ("restricted", {"vocabulary_threshold": 50}),
        ("wordpiece", {"lowercase": False}),
        ("opennmt", {"mode": "aggressive"}),
    ):
        fingerprints.append(tfseq.load_tokenizer(all_kinds[name] | change).fingerprint)
        saved = pathlib.Path(all_kinds[name]["vocabulary"]).read_bytes()
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
        from_windows = tfseq.load_tokenizer(all_kinds[name] | {"vocabulary": tmp_path / name})
        assert from_windows.fingerprint == tfseq.load_tokenizer(all_kinds[name]).fingerprint
    assert len(set(fingerprints)) == len(fingerprints)


def test_by_word_splits_few_words_and_keeps_bound_lines_whole():
    texts = [*support.sentences(300), "a x b", "x"] * 5
    seen = []

    def split(units):
        seen.extend(units.numpy())
        return tf.RaggedTensor.from_tensor(units[:, None], padding="")

    rows = by_word(split, tf.constant(texts), bound="x").to_list()
    assert rows == [[t.encode()] if "x" in t else t.encode().split() for t in texts]
    assert len(seen) < 1.5 * len({word for text in texts for word in text.split()})


@pytest.mark.parametrize(
    ("lines", "marker"),
    [
        (["▁a ▁cat s", "▁no"], "▁"),
        (["a cat ￭.", "no"], "￭"),
        (["a ca@@ t", "no"], "@@"),
        (["a ca ##t", "no"], "##"),
        (["@@ -1 +1 @@ x", "## Title"], None),
        (["a ▁ b", *["plain"] * 99], None),
        ([], None),
    ],
)
def test_pieces_are_told_from_text(lines, marker):
    assert looks_like_pieces(lines) == marker


@pytest.mark.parametrize("outside", [-1, 0, 2**32])
def test_decoding_an_id_outside_the_vocabulary_names_it(settings, outside):
    tokenizer = tfseq.load_tokenizer(settings)
    outside = outside or tokenizer.vocab_size
    for decode in tokenizer.decode, tf.function(tokenizer.decode):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"the id {outside}:"):
            decode(tf.constant([[5, 6], [outside, 5]], tf.int64))


class Digits(tfseq.Tokenizer):
    """A plug-in that would decode any id."""

    vocab_size = 10

    def to_ids(self, texts):
        return tf.strings.to_number(tf.strings.split(texts), tf.int32)

    def from_ids(self, ids):
        return tf.strings.reduce_join(tf.as_string(ids), 1, separator=" ")


def test_a_plugin_too_refuses_an_id_outside_its_vocabulary():
    tokenizer = tfseq.load_tokenizer({"type": Digits})
    assert tokenizer.decode([[1, 9]])[0] == b"1 9"
    with pytest.raises(tf.errors.InvalidArgumentError, match="the id 10:"):
        tokenizer.decode([[1, 10]])


def test_a_plugins_special_tokens_are_checked():
    assert tfseq.load_tokenizer({"type": Digits}).special_tokens == {}
    good, bad = (type("Marked", (Digits,), {"special_tokens": {"<x>": n}}) for n in (9, 10))
    assert tfseq.load_tokenizer({"type": good}).special_tokens == {"<x>": 9}
    with pytest.raises(tfseq.Error, match="'<x>': 10 in special_tokens"):
        tfseq.load_tokenizer({"type": bad})
