"""Measures this tree beside an earlier commit. Run it on an idle machine.

speed      Each method over 10 epochs.
transform  What a simple text transform costs, in this tree.
memory     Many corpora, and documents as long as books.
"""

import compare

LINES_A_CORPUS = 9000
LINES_A_BOOK, BOOKS = 2000, 1000


def speed(space, arguments):
    runs = {}
    for method in ("buckets", "sorted", "packed"):
        runs[f"{method}, {arguments.commit}"] = compare.ours(method, release=arguments.commit)
        runs[method] = compare.ours(method)
    _print_rates(space, runs, arguments.rounds)


def transform(space, arguments):
    transforming = {"contestant": "tfseq", "options": {"method": "sorted", "transform": True}}
    runs = {"sorted": compare.ours("sorted"), "sorted, with a transform": transforming}
    _print_rates(space, runs, arguments.rounds)


def _print_rates(space, runs, rounds):
    table = compare.medians(space, runs, rounds, epochs=10)
    compare.print_figures(table, "pairs/s", "spread", "cpu", "first")


def memory(space, arguments):
    news, books = _files(space.repeated(10 * len(space.lines[0]))[0]), _files(_books(space))
    both = {"files": {side: [news["files"][side], books["files"][side]] for side in news["files"]}}
    cases = {
        "80 corpora": {"train": _corpora(space, 80)},
        "300 corpora": {"train": _corpora(space, 300)},
        "Books, 256 an update": {
            "train": books,
            "batching": {"max_sentences": 256, "max_tokens": None},
        },
        "Books, a tenth of a mix": {"train": [news | {"weight": 9}, books | {"weight": 1}]},
        "A curriculum that begins with books": {"train": both, "batching": {"order": "descending"}},
    }
    table = {}
    for name, changes in cases.items():
        run = {
            "contestant": "tfseq",
            "options": changes,
            "most_batches": 1500 if "corpora" in name else 30,
        }
        # The first run builds the stores.
        space.measure(**run | {"most_batches": 2})
        table |= compare.medians(space, {name: run}, 1)
    compare.print_figures(table, "first", "memory")


def _files(paths):
    return {"files": dict(zip(("source", "target"), map(str, paths), strict=True))}


def _corpora(space, count):
    """Each is another stretch of the corpus."""
    step = (len(space.lines[0]) - LINES_A_CORPUS) // 300
    corpora = []
    for number in range(count):
        stretch = slice(number * step, number * step + LINES_A_CORPUS)
        paths = space.written(f"corpus{number}", [lines[stretch] for lines in space.lines])
        corpora.append(_files(paths))
    return corpora


def _books(space):
    step = (len(space.lines[0]) - LINES_A_BOOK) // BOOKS
    starts = range(0, BOOKS * step, step)
    return space.written(
        "books",
        [
            [" ".join(lines[start : start + LINES_A_BOOK]) for start in starts]
            for lines in space.lines
        ],
    )


if __name__ == "__main__":
    compare.run_suites(
        __doc__,
        {"speed": speed, "transform": transform, "memory": memory},
        "--commit",
        default="4a6265b",
    )
