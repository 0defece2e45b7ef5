"""Published tokenizers on a sample of real text. benchmarks/pretrained_ids.py checks all of it."""

import json
import pathlib

import pytest

import tfseq
from tests import support
from tests.tokenizers.huggingface import families

pytestmark = pytest.mark.slow

# BOS, EOS and padding, as each model's own config has them. GPT-2's files name none.
MODELS = {
    "openai-community/gpt2": (50256, 50256, 0),
    "FacebookAI/roberta-base": (0, 2, 1),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (1, 2, 2),
    "answerdotai/ModernBERT-base": (50281, 50282, 50283),
    "google-bert/bert-base-uncased": (101, 102, 0),
    "google-t5/t5-small": (None, 1, 0),
    "FacebookAI/xlm-roberta-base": (0, 2, 1),
}


@pytest.fixture(scope="module")
def texts(corpora, news):
    other = [line for path in sorted(corpora.glob("ntrex/*")) for line in support.read_lines(path)]
    problems = map(json.loads, support.read_lines(corpora / "tables/gsm8k.jsonl")[::20])
    code = sorted(pathlib.Path(tfseq.__file__).parent.glob("tokenizers/*.py"))
    return [
        *news[::100],
        *other[::30],
        *(each["answer"] for each in problems),
        # Special tokens are text to tfseq, but not to every model of the reference.
        *(path.read_text(encoding="utf-8").replace(">", " >") for path in code),
        *families.random_texts(500),
    ]


@pytest.mark.parametrize("model", MODELS)
def test_a_published_tokenizer_equals_the_reference(model, download, texts):
    path = download(model, "tokenizer.json")
    pair = families.Pair({"type": "huggingface", "model": f"hf://{model}"}, path)
    assert pair.differences(texts) == {}
    tokenizer = pair.tokenizer
    assert (tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id) == MODELS[model]
