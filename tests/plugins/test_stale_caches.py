"""No cache outlives a change to a plug-in, to what it imports, or to the files that it names."""

import pathlib

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq.corpus import open_store
from tfseq.support import graphs, order

# Its graph holds no word, so only the files tell two vocabularies apart.
TOKENIZERS = """
import pathlib, tensorflow as tf, tfseq

class Named(tfseq.Tokenizer):
    vocab_size = 9

    def __init__(self, file: str):
        super().__init__()
        words = pathlib.Path(file).read_text().split()
        pairs = tf.lookup.KeyValueTensorInitializer(words, [1, 2])
        self.table = tf.lookup.StaticHashTable(pairs, 0)

    def to_ids(self, texts):
        return self.table.lookup(tf.strings.split(texts)) + 0

    def from_ids(self, ids):
        return tf.strings.reduce_join(tf.strings.as_string(ids), axis=1)

class Listed(Named):
    def __init__(self, files: list[pathlib.Path]):
        super().__init__(files[0])

class InFolder(Named):
    def __init__(self, folder: pathlib.Path):
        super().__init__(folder / "words.txt")
"""
LENGTHEN = """
import tail
def lengthen(examples, random):
    return {"text": examples["text"] + tail.WORDS}
"""


@pytest.fixture
def config(module, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module("own", TOKENIZERS)
    pathlib.Path("vocabulary").mkdir()
    support.write_lines("vocabulary/words.txt", ["a", "b"])
    return {
        "cache_dir": "cache",
        "features": {"text": {"tokenizer": {"type": "own:Named", "file": "vocabulary/words.txt"}}},
        "data": {"train": {"files": {"text": support.write_lines("text.txt", ["a a b"])}}},
    }


def read(config):
    input_fn = tfseq.make_input_fn(config, epochs=1)
    return input_fn.prepared, support.ids_by_index(support.as_numpy(input_fn()), "text")[0]


@pytest.mark.parametrize(
    "tokenizer",
    [
        {"type": "own:Named", "file": "vocabulary/words.txt"},
        {"type": "own:Listed", "files": ["vocabulary/words.txt"]},
        {"type": "own:InFolder", "folder": "vocabulary"},
    ],
    ids=lambda each: each["type"],
)
def test_an_edited_vocabulary_is_noticed_however_it_is_named(config, tokenizer):
    config["features"]["text"]["tokenizer"] = tokenizer
    config = tfseq.load_config(config)
    tfseq.prepare(config)
    assert tfseq.make_input_fn(config).prepared == ("text",)
    support.write_lines("vocabulary/words.txt", ["b", "a"])
    assert read(config) == ((), [2, 2, 1])


def test_ids_of_code_that_was_edited_after_its_import_are_not_taken_for_the_new(config, module):
    edited = TOKENIZERS.replace("+ 0", "+ 3")
    tfseq.make_input_fn(config)
    pathlib.Path("own.py").write_text(edited)
    tfseq.prepare(config)
    module("own", edited)
    assert read(config) == ((), [4, 4, 5])


def test_a_failed_check_is_made_again_after_an_edit_to_an_imported_module(config, module):
    support.write_lines("text.txt", ["a"] * (order.SAMPLE_EXAMPLES + 1000))
    config["data"]["train"]["transforms"] = [{"type": "steps:lengthen"}]
    config["batching"] = {"max_tokens": 4000, "max_tokens_per_device": 20}
    module("steps", LENGTHEN)
    module("tail", "WORDS = ' b' * 20")
    with pytest.raises(tfseq.ConfigError, match="takes up 21 tokens"):
        tfseq.make_input_fn(config)
    module("steps", LENGTHEN)
    module("tail", "WORDS = ' b'")
    assert next(iter(tfseq.make_input_fn(config)()))["text_ids"][0, :2].numpy().tolist() == [1, 2]


def test_graphs_with_the_same_ops_differ_by_their_wiring():
    def key(function):
        traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([]))
        return graphs.content_digest(traced)

    functions = [
        lambda x: tf.sin(tf.cos(x)),
        lambda x: tf.cos(tf.sin(x)),
        lambda x: x - tf.sin(x),
        lambda x: tf.sin(x) - x,
        lambda x: tf.cond(x > 0, lambda: tf.sin(x), lambda: tf.cos(x)),
        lambda x: tf.cond(x > 0, lambda: tf.cos(x), lambda: tf.sin(x)),
    ]
    keys = [key(each) for each in functions]
    assert len(set(keys)) == len(functions)
    assert [key(each) for each in functions] == keys


FORMAT = """
import pathlib
from helper import PREFIX

def read(file):
    import lazy
    ending = (pathlib.Path(__file__).parent / "ending.txt").read_text()
    for _, line in file.lines():
        yield {"text": f"{PREFIX}{lazy.changed(line)}{ending}"}
"""


@pytest.mark.parametrize("after_import", [False, True])
@pytest.mark.parametrize(
    ("name", "edited", "text"),
    [
        ("helper.py", "PREFIX = '>'", ">a a b."),
        ("lazy.py", "def changed(line): return line.upper()", "<A A B."),
        ("ending.txt", "!", "<a a b!"),
        ("reader.py", FORMAT.replace("{ending}", "?"), "<a a b?"),
    ],
    ids=["helper", "lazy", "data", "reader"],
)
def test_a_format_is_run_again_after_any_edit(config, module, name, edited, text, after_import):
    sources = {"reader": FORMAT, "helper": "PREFIX = '<'", "lazy": "def changed(line): return line"}
    config["data"]["train"] = {"path": "text.txt", "format": "reader:read"}

    def stored():
        return open_store(tfseq.load_config(config).sources("train")[0], "cache")

    def start_a_process():
        for each in sources:
            module(each, pathlib.Path(f"{each}.py").read_text())

    pathlib.Path("ending.txt").write_text(".")
    for each, source in sources.items():
        module(each, source)
    first = stored()
    start_a_process()
    assert stored().shards == first.shards and list(first.values("text")) == ["<a a b."]
    pathlib.Path(name).write_text(edited)
    if after_import:
        stored()
    start_a_process()
    assert list(stored().values("text")) == [text]


BLOCKING = """
import os, tensorflow as tf

def blocked():
    return open(os.environ["BLOCKLIST"], "rb").read().split()

def in_python(examples, random):
    keep = tf.numpy_function(
        lambda texts: [[each not in blocked() for each in texts]], [examples["text"]], tf.bool
    )
    return {"keep": tf.reshape(keep, [-1])}

class InTable:
    def __init__(self):
        pairs = tf.lookup.KeyValueTensorInitializer(blocked(), [1] * len(blocked()))
        self.table = tf.lookup.StaticHashTable(pairs, 0)

    def __call__(self, examples, random):
        return {"keep": self.table.lookup(examples["text"]) == 0}
"""


@pytest.mark.parametrize("name", ["in_python", "InTable"])
@pytest.mark.slow
def test_an_edited_blocklist_meets_neither_ids_nor_a_position(config, module, monkeypatch, name):
    module("blocking", BLOCKING)
    monkeypatch.setenv("BLOCKLIST", support.write_lines("list", ["a"]))
    support.write_lines("text.txt", ["a", "b", "a b"] * 4)
    config["data"]["train"]["transforms"] = [{"type": f"blocking:{name}"}]
    config["batching"] = {"max_sentences": 2}
    tfseq.prepare(config)
    first, *rest = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    module("blocking", f"# A comment changes no update.{BLOCKING}")
    resumed = tfseq.make_input_fn(config, epochs=1, start=first["position"])
    assert support.same_batches(support.as_numpy(resumed()), rest)

    tfseq.prepare(config)
    support.write_lines("list", ["b"])
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    assert sorted(support.indices(batches)) == [at for at in range(12) if at % 3 != 1]
    with pytest.raises(tfseq.CheckpointError, match="one of your plug-ins has changed"):
        tfseq.make_input_fn(config, start=first["position"])
