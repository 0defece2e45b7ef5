"""Compares the ids of a converted OpenNMT-tf config with those from OpenNMT-tf itself.

OpenNMT-tf needs an older TensorFlow, and so an environment of its own:

    python -m venv peer && peer/bin/pip install 'OpenNMT-tf[tensorflow]==2.32.0'
    python benchmarks/opennmt_ids.py --peer peer/bin/python train.de train.en

OpenNMT-tf builds the vocabularies. The exit status is 1 if any example differs.
"""

import argparse
import contextlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile

SIDES = ("source", "target")
TOKENIZATION = {
    "mode": "aggressive",
    "joiner_annotate": True,
    "segment_numbers": True,
    "segment_alphabet_change": True,
}
# Prints the encoder's input and the decoder's output for each pair, in the corpus's order.
PEER_PROGRAM = """
import json, opennmt
config = opennmt.load_config(["opennmt.yml"])
model = opennmt.models.TransformerTiny()
model.initialize(config["data"])
files = config["data"]["train_features_file"], config["data"]["train_labels_file"]
for source, target in model.examples_inputter.make_evaluation_dataset(*files, batch_size=256):
    sides = [
        [row[:length].tolist() for row, length in zip(side[key].numpy(), side["length"].numpy())]
        for side, key in ((source, "ids"), (target, "ids_out"))
    ]
    for pair in zip(*sides):
        print(json.dumps(pair))
"""


def write_opennmt_config(peer, source, target):
    pathlib.Path("tokenization.yml").write_text(json.dumps(TOKENIZATION))
    data = {}
    for side, role, path in zip(SIDES, ("features", "labels"), (source, target), strict=True):
        options = ["--tokenizer_config=tokenization.yml", "--size=8000", f"--save_vocab={side}.txt"]
        subprocess.run([peer, "-m", "opennmt.bin.build_vocab", *options, path], check=True)
        data |= {
            f"train_{role}_file": path,
            f"eval_{role}_file": path,
            f"{side}_vocabulary": f"{side}.txt",
            f"{side}_tokenization": "tokenization.yml",
        }
    config = {
        "data": data,
        "train": {"save_checkpoints_steps": 1000},
        "eval": {"external_evaluators": "BLEU"},
        "infer": {"batch_size": 32},
    }
    pathlib.Path("opennmt.yml").write_text(json.dumps(config))


def their_ids(peer):
    done = subprocess.run([peer, "-c", PEER_PROGRAM], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def our_ids():
    """The pairs of one training epoch, by index."""
    import tfseq
    from tfseq import cli

    if cli.run(["convert", "--config=opennmt.yml", "--output=tfseq.yaml"]):
        sys.exit(1)
    config = tfseq.load_config("tfseq.yaml").model_copy(update={"cache_dir": os.getcwd()})
    return {
        int(index): [
            batch[f"{side}_ids"][row, : batch[f"{side}_length"][row]].tolist() for side in SIDES
        ]
        for batch in tfseq.make_input_fn(config, epochs=1)().as_numpy_iterator()
        for row, index in enumerate(batch["index"])
        if index >= 0
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", required=True, type=os.path.abspath, help="OpenNMT-tf's Python")
    for side in SIDES:
        parser.add_argument(side, type=os.path.abspath)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_opennmt_config(arguments.peer, arguments.source, arguments.target)
        theirs, ours = their_ids(arguments.peer), our_ids()
    # OpenNMT-tf's filter, and ours: it keeps a pair whose target is EOS alone, and we do not.
    fitting = {at for at, pair in enumerate(theirs) if all(0 < len(ids) <= 100 for ids in pair)}
    expected = {at: theirs[at] for at in fitting if len(theirs[at][1]) > 1}
    differing = sorted(at for at in expected.keys() | ours if expected.get(at) != ours.get(at))
    print(
        f"\n{len(theirs):,} pairs, {len(theirs) - len(fitting):,} outside the length limits, "
        f"{len(fitting) - len(expected):,} with a blank target, {len(ours):,} compared, "
        f"{len(differing):,} differ."
    )
    for at in differing[:5]:
        print(f"line {at + 1}: OpenNMT-tf {expected.get(at)}, tfseq {ours.get(at)}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
