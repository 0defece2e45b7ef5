import gzip
import json
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.test_docs import BLOCK, ROOT
from tfseq import cli

FILES = {
    file or config: text
    for file, _, text, config in BLOCK.findall((ROOT / "docs" / "extending.md").read_text())
    if file or config
}
SERVE = """
import sys, tensorflow as tf
outputs = tf.saved_model.load("export")(sys.argv[1:])
assert not {"tfseq", "my_tokenizer"} & sys.modules.keys()
print(*(line.decode() for line in outputs["translation"].numpy()), sep="\\n")
"""


@pytest.fixture
def documented(module, tmp_path):
    """The plug-ins and the config of docs/extending.md."""
    for name, text in FILES.items():
        if name.endswith(".py"):
            assert len(text.splitlines()) < 40
            module(name.removesuffix(".py"), text)
        else:
            (tmp_path / name).write_text(text)


@pytest.mark.slow
def test_the_documented_plugins_go_through_check_train_and_export(documented):
    assert cli.run(["check", "--config=cards.yaml", "--json=report.json"]) == 0
    figures = json.loads(pathlib.Path("report.json").read_text())["splits"]["train"]
    assert (figures["kept"], figures["dropped"]["malformed"]["places"][0]["line"]) == (2, 3)
    assert figures["features"]["target"]["lengths"]["longest"] == len("The cat sees the dog.") + 1

    quick = [
        "--set=training.updates=60",
        "--set=training.warmup_updates=1",
        "--set=training.learning_rate=0.03",
    ]
    assert cli.run(["train", "--config=cards.yaml", "--model_dir=model", *quick]) == 0
    assert "updates: 60" in pathlib.Path("model/resolved_config.yaml").read_text()
    texts = ["DER HUND SCHLÄFT.", "der hund schläft.", "die katze sieht den hund."]
    support.write_lines("input", texts)
    assert cli.run(["predict", "--model_dir=model", "--input=input", "--output=output"]) == 0
    assert cli.run(["export", "--model_dir=model", "--output=export"]) == 0
    served = subprocess.check_output([sys.executable, "-c", SERVE, *texts], text=True).splitlines()
    assert served == support.read_lines("output")
    assert served[0] == served[1] != served[2]


def test_a_tokenizer_serves_the_commands_and_an_export_holds_the_transforms_of_infer(
    documented, module
):
    support.write_lines("input", ["a b", "", "äX"])
    common = ["--config=cards.yaml", "--input=input"]
    assert cli.run(["tokenize", *common, "--output=ids", "--ids"]) == 0
    assert support.read_lines("ids") == ["8 4 9", "", "7 1"]
    assert cli.run(["tokenize", *common, "--output=pieces"]) == 0
    assert cli.run(["detokenize", "--config=cards.yaml", "--input=pieces", "--output=text"]) == 0
    assert support.read_lines("text") == ["a b", "", "ä?"]

    module(
        "spelling",
        "import tensorflow as tf\n"
        "TABLE = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(['b'], ['c']), "
        "'a')\n"
        "def respell(examples, random):\n    return {'source': TABLE.lookup(examples['source'])}\n",
    )
    both = "--set=data.infer.transforms=['my_transforms:lower', 'spelling:respell']"
    assert (
        cli.run(["export", "--config=cards.yaml", "--preprocessing_only", "--output=out", both])
        == 0
    )
    signatures = tf.saved_model.load("out").signatures
    found = {
        side: signatures[side](text=tf.constant(["B"]))["ids"].numpy().tolist()
        for side in ("source", "target")
    }
    assert found == {"source": [[10, 3]], "target": [[1, 3]]}


def test_a_format_gets_the_store_locate_and_on_error(documented, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    content = b"\xef\xbb\xbf# comment\r\na => b\r\nsch\xf6n => c\r\nd\r\n\r\ne => f"
    pathlib.Path("more.gz").write_bytes(gzip.compress(content))
    changes = {"data.train.path": "more.gz", "data.train.transforms": []}
    input_fn = tfseq.make_input_fn(tfseq.load_config("cards.yaml", changes))
    found = [input_fn.locate(index) for index in range(4)]
    assert [(each.line, bool(each.fault)) for each in found] == [
        (2, False),
        (3, True),
        (4, True),
        (6, False),
    ]
    assert found[3].text == {"source": "e", "target": "f"}
    with pytest.raises(tfseq.DataError, match="more.gz:3: byte 0xf6"):
        tfseq.make_input_fn(
            tfseq.load_config("cards.yaml", {**changes, "data.train.on_error": "stop"})
        )


def opened(folder, read, features):
    split = {"path": support.write_lines(folder / "any.bin", ["x"]), "format": read}
    return tfseq.make_input_fn({"features": features, "data": {"train": split}})


def test_a_format_may_yield_bare_records_of_numpy_values(tmp_path):
    def read(file):
        with open(file) as own:
            assert own.read() == file.text() == file.content().decode() == "x\n"
        yield from ({"ids": np.arange(count), "label": np.int64(count)} for count in (2, 3))

    found = opened(tmp_path, read, {"ids": {"type": "ids"}, "label": {"type": "label"}}).locate(1)
    assert (found.line, found.text) == (2, {"ids": [0, 1, 2], "label": 3})


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (lambda: ["a b"], "format .*read yields 'a b' for .*any.bin:1. Yield a dict"),
        (
            lambda: [{"text": "a"}, {}["oops"]],
            r"format .*read failed on .*any.bin at .*py:\d+: KeyError",
        ),
        (lambda: [(7, {"txt": "a"})], "any.bin:7: text: the record has no key 'text'"),
        (lambda: [{"text": b"\xff"}], "any.bin:1: text: found"),
    ],
)
def test_a_faulty_format_is_refused_with_its_place(tmp_path, words, records, message):
    def read(file):
        yield from records()

    with pytest.raises(tfseq.Error, match=message):
        opened(tmp_path, read, {"text": words})


def byte_ids(texts):
    return tf.strings.unicode_decode(texts, "UTF-8")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"vocab_size": 98}, "gives the id 98 with a vocab_size of 98"),
        ({"vocab_size": None}, "has the vocab_size None"),
        ({"eos_id": 256}, "has the eos_id 256. Set it to a whole number from 0 to 255"),
        ({"to_ids": lambda _, texts: byte_ids(texts)[1:]}, "gives 1 rows for 2 texts"),
        (
            {"to_ids": lambda _, texts: byte_ids(texts).to_tensor()},
            "Return a ragged tensor of integers",
        ),
        (
            {"to_ids": lambda _, texts: tf.strings.split(texts)},
            "Return a ragged tensor of integers",
        ),
        (
            {"to_ids": lambda _, texts: byte_ids(tf.random.shuffle(texts))},
            "stateful op RandomShuffle",
        ),
        ({"to_ids": lambda _, texts: texts.numpy()}, "AttributeError"),
        ({"from_ids": lambda _, ids: ids}, "Return a string for each row"),
    ],
)
def test_a_faulty_tokenizer_is_refused_by_name(tmp_path, members, message):
    sound = {
        "__module__": __name__,
        "vocab_size": 256,
        "to_ids": lambda _, texts: byte_ids(texts),
        "from_ids": lambda _, ids: tf.strings.unicode_encode(ids, "UTF-8"),
    }
    tokenizer = type("Bytes", (tfseq.Tokenizer,), sound | members)()
    files = {"text": support.write_lines(tmp_path / "text", ["a", "b"])}
    config = {"features": {"text": {"tokenizer": tokenizer}}, "data": {"train": {"files": files}}}
    with pytest.raises(
        tfseq.PluginError, match=f"(?s)^The tokenizer [^ ]*:Bytes .*{re.escape(message)}"
    ):
        tfseq.make_input_fn(config)
