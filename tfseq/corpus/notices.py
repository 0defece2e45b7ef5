"""A reader's warnings. They are stored with the corpus, so that every later run shows them too."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfseq.support.log import logger


class Notice(NamedTuple):
    """One kind of doubt about a corpus: where it first arose, and how often."""

    kind: str
    path: str
    line: int
    cause: str
    times: int = 1

    def __str__(self) -> str:
        more = f" This is the first of {self.times:,}." * (self.times > 1)
        return f"{self.path}:{self.line}: {self.cause}{more}"


class Notices:
    """Grows as the corpus is read."""

    def __init__(self) -> None:
        self._by_kind: dict[str, Notice] = {}

    def add(self, kind: str, path: str, line: int, cause: str) -> None:
        first = self._by_kind.get(kind, Notice(kind, path, line, cause, 0))
        self._by_kind[kind] = first._replace(times=first.times + 1)

    def __iter__(self) -> Iterator[Notice]:
        return iter(self._by_kind.values())


def log_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        logger.warning(str(notice))
