import pytest

from tests.corpus.conftest import TEXT
from tfseq import DataError

NAMES = ["O", "B-x", "NOUN", "ADP", "DET"]
FEATURES = {"tags": {"type": "tags", "of": "text", "names": NAMES}, "text": TEXT}
WORDS = [["#tag", "#", "Köln"], ["#", "=", "1-2"]]
TAGS = [["B-x", "O", "B-x"], ["O", "O", "O"]]
CONLLU = """# newdoc
# sent_id = 1
#a remark
1-2	im	_	_	_	_	_	_	_	_
1	in	in	ADP	_	_	3	case	_	_
2	dem	der	DET	_	_	3	det	_	_
2.1	ist	sein	AUX	_	_	_	_	_	_
3	New York	_	NOUN	_	_	0	root	_	_

"""


def written(between="\t", gap="\n", before=""):
    return gap.join(
        before + "".join(f"{word}{between}{tag}\n" for word, tag in zip(*sentence, strict=True))
        for sentence in zip(WORDS, TAGS, strict=True)
    )


def sentences(store):
    tags = [[NAMES[tag] for tag in each] for each in store.values("tags")]
    return list(store.values("text")), tags


@pytest.mark.parametrize(
    "content",
    [
        written(),
        written("   ", gap=" \n\n"),
        written(gap="\t\n").replace("\n", "\t\r\n"),
        written(before="\ufeff# id = 7\n# a plain remark\n"),
        written(" ", before="# newpar\n# id = 7\n# a plain remark\n"),
        written(" ", gap="", before="-DOCSTART- -X- O O\n"),
        f"#begin document (a); part 0\n{written()}\n#end document",
    ],
)
def test_each_spelling_gives_the_same_sentences(store_of, write, content):
    assert sentences(store_of({"path": write("a.conll", content)}, FEATURES)) == (WORDS, TAGS)


def test_conllu_gives_the_words_of_the_tree(store_of, write):
    path = write("a.conllu", CONLLU * 2)
    for columns in ({"text": "FORM", "tags": "upos"}, {"text": 1, "tags": 3}):
        store = store_of({"path": path, "columns": columns}, FEATURES)
        assert sentences(store) == ([["in", "dem", "New York"]] * 2, [["ADP", "DET", "NOUN"]] * 2)
        assert store.locate(1).line == 13
    plain = store_of({"path": path, "columns": {"text": 1}}, ["text"])
    assert next(plain.values("text")) == "in dem New York"
    with pytest.raises(DataError, match="a.conllu:4: .* which columns are text, tags.* 1: 'im'"):
        store_of({"path": path}, FEATURES)


def test_inference_may_have_the_words_alone(store_of, write):
    store = store_of({"path": write("a.conll", "#tag\n#\nx\n\ny\n")}, FEATURES, "infer")
    assert (store.features, list(store.values("text"))) == (("text",), [["#tag", "#", "x"], ["y"]])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (b"a\tO\nNew York\n", ":10: the line has 1 of 2 columns"),
        (b"#tag\na\tO\n", ":9: the line has 1 of 2 columns"),
        (b"a\tO\n\xff\tO\n", ":10: byte 0xff"),
        (b"a\tO\n" * 40, ":9: the sentence is longer than 99 bytes"),
        (b"a\tB-y\n", ":9: tags: found 'B-y'"),
    ],
)
def test_a_bad_sentence_is_named_or_skipped_alone(store_of, write, lines, message):
    path = write("a.conll", b"\n".join([written().encode(), lines, b"z\tO\n"]))
    with pytest.raises(DataError, match=message):
        store_of({"path": path, "max_line_bytes": 99}, FEATURES)
    store = store_of({"path": path, "max_line_bytes": 99, "on_error": "skip"}, FEATURES)
    assert list(store.values("text")) == [*WORDS, [], ["z"]]


def test_wnut17_keeps_every_word(store_of, corpora):
    path = corpora / "wnut17" / "wnut17train.conll"
    store = store_of({"path": path, "columns": {"text": 0}}, ["text"])
    words = " ".join(store.values("text")).split(" ")
    assert store.examples == 3394
    assert words == [line.split("\t")[0] for line in path.read_text().split("\n") if line.strip()]


WORDS_AND_TAGS = {"text": None, "tags": {"type": "tags", "of": "text", "names": ["O", "B"]}}


@pytest.mark.parametrize("comment", ["# id 5239\tdomain=en", "# id abc domain=en"])
def test_a_comment_with_as_many_fields_as_a_word_is_no_word(store_of, write, comment):
    path = write("a.conll", f"{comment}\nhe _ _ O\n\n{comment}\n# _ _ B\n1 _ _ O\n")
    store = store_of({"path": path, "columns": {"text": 0, "tags": 3}}, WORDS_AND_TAGS)
    assert list(store.values("text")) == [["he"], ["#", "1"]]


@pytest.mark.parametrize(("column", "words"), [(0, "1 3-1 2.5 / 1-2"), (1, "a b c / d")])
def test_what_only_looks_like_a_count_of_words_loses_none(store_of, write, column, words):
    path = write("a.conll", "1 a O\n3-1 b B\n2.5 c O\n\n1-2 d O\n")
    store = store_of({"path": path, "columns": {"text": column, "tags": 2}}, WORDS_AND_TAGS)
    assert list(store.values("text")) == [each.split() for each in words.split("/")]
