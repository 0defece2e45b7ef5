import random

import pytest

from tfseq.cli.demo import grammar, starter


def test_splits_are_aligned_disjoint_varied_and_repeatable():
    files = starter.files(7)
    lines = {name: text.split("\n")[:-1] for name, text in files.items()}
    for split in ("train", "dev", "test"):
        german, english = lines[f"{split}.de"], lines[f"{split}.en"]
        assert "" in german and list(map(bool, german)) == list(map(bool, english))
        assert len({len(line.split()) for line in german}) > 12
    assert set(lines["train.de"]) & {*lines["test.de"], *lines["dev.de"]} == {""}
    assert "updates: 7\n" in files["config.yaml"] and files == starter.files(7)


@pytest.mark.parametrize(
    ("case", "plural", "german", "english"),
    [
        ("nominative", False, "ein kleiner Hund", "a small dog"),
        ("accusative", False, "den roten Hund", "the red dog"),
        ("dative", True, "zwei großen Hunden", "two big dogs"),
    ],
)
def test_articles_adjectives_and_nouns_agree(case, plural, german, english):
    rng, dog = random.Random(0), grammar._BEINGS[:1]
    assert (german, english) in {grammar._noun_phrase(rng, dog, case, plural) for _ in range(500)}
