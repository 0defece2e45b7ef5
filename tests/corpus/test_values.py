import pytest

from tfseq.config import Feature
from tfseq.corpus.values import converter
from tfseq.errors import DataError

NUMBER, IDS, LABEL = {"type": "number"}, {"type": "ids"}, {"type": "label"}
NAMED = {"type": "label", "names": ["negative", "positive"]}


@pytest.mark.parametrize(
    ("settings", "given", "expected"),
    [
        (NUMBER, b" -1.5E3 ", -1500.0),
        (NUMBER, ".5", 0.5),
        (NUMBER, 2, 2.0),
        (LABEL, "3", 3),
        (LABEL, "3.0", 3),
        (NAMED, " positive", 1),
        ({"type": "label", "names": [5, 1]}, 1, 1),
        ({"type": "label", "names": ["false", "true"]}, True, 1),
        (IDS, b"4  8\t15", [4, 8, 15]),
        (IDS, "", []),
        (IDS, "[[1, 2], []]", [[1, 2], []]),
        ({**IDS, "rank": 3}, [[]], [[]]),
        ({**IDS, "embedding_rows": 10}, [0, 9], [0, 9]),
    ],
)
def test_values_as_people_write_them(settings, given, expected):
    assert converter("x", Feature(**settings))(given) == expected


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        *[(NUMBER, bad, "finite") for bad in ("1,5", "1_0", "", "nan", "1e39", float("nan"), True)],
        (NUMBER, 10**400, "finite"),
        *[(LABEL, bad, "whole number") for bad in ("1.5", "cat", 2**31, "1e999")],
        *[(LABEL, bad, "set the feature's `ignore") for bad in ("-1", None, " ")],
        (NAMED, "Positive", "Did you mean 'positive'"),
        (NAMED, 1, "remove `names`"),
        (IDS, "1,2", "Write ids like"),
        (IDS, "1-2", "Write ids like"),
        (IDS, 7, "Write ids like"),
        (IDS, "1 -100", "id -100"),
        (IDS, [2**31], "outside int32"),
        *[(IDS, bad, "whole numbers") for bad in ([1.0], [True], ["1"], [1, [2]], [[1], [[2]]])],
        ({**IDS, "embedding_rows": 10}, "3 10", "id 10, which is outside embedding_rows 10"),
        ({**IDS, "rank": 2}, [1], "rank 1, but the feature has rank 2"),
        ({**IDS, "rank": 1}, [[]], "rank 2, but the feature has rank 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_value_says_why(settings, given, message):
    with pytest.raises(ValueError, match=message):
        converter("x", Feature(**settings))(given)


def test_a_loss_weight_cannot_be_negative():
    with pytest.raises(ValueError, match="0 or more"):
        converter("weight", Feature(**NUMBER))("-1")


def test_the_first_ids_set_the_rank(store_of, write):
    rows = ['{"x": []}', '{"x": [[1]]}', '{"x": []}', '{"x": [1]}']
    store = store_of({"path": write("a.jsonl", "\n".join(rows[:3]))}, {"x": IDS})
    assert list(store.values("x")) == [[], [[1]], []]
    with pytest.raises(DataError, match="a.jsonl:4: .*rank 1, but the feature has rank 2"):
        store_of({"path": write("a.jsonl", "\n".join(rows))}, {"x": IDS})
