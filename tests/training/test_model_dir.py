import gzip
import lzma

import pytest

import tfseq
from tfseq.training import model_dir


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_a_compressed_vocabulary_loads_from_its_copy(settings, tmp_path, suffix, module):
    original = tmp_path / f"words.txt.{suffix}"
    original.write_bytes(module.compress(b"<blank>\n<s>\n</s>\nba\n"))
    source = {"tokenizer": {"type": "whitespace", "vocabulary": original}}
    model_dir.save_config(str(tmp_path), tfseq.load_config(settings(features={"source": source})))
    original.unlink()
    saved = model_dir.read_config(str(tmp_path)).features["source"].tokenizer
    assert tfseq.load_tokenizer(saved).encode(["ba"]).to_list() == [[3]]


def test_other_marks_on_the_source_are_refused(settings, unbroken):
    config = settings()
    config["features"]["source"]["eos"] = True
    with pytest.raises(tfseq.CheckpointError, match="source.eos is True, .* trained with False"):
        model_dir.load_trained(str(unbroken), tfseq.load_config(config))
