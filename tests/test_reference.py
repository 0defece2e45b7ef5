"""The generated reference is current and complete, and the manual's links lead somewhere."""

import collections
import pathlib
import re
import urllib.parse

import pytest

import tfseq
from tfseq import cli
from tfseq.corpus.formats import FORMATS
from tfseq.support.settings import Section
from tfseq.tokenizers import KINDS
from tfseq.transforms.settings import TransformPlugin
from tools import reference

ROOT = pathlib.Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)


@pytest.fixture(scope="module")
def pages():
    return reference.pages()


def table_rows(page):
    rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in page.splitlines())
    return [[cell.strip() for cell in row] for row in rows if row and "`" in row[0]]


def descendants(parent):
    return {each for child in parent.__subclasses__() for each in (child, *descendants(child))}


def test_the_committed_pages_are_current(pages):
    committed = {path.name: path.read_text("utf-8") for path in reference.FOLDER.glob("*.md")}
    stale = sorted(name for name in pages | committed if pages.get(name) != committed.get(name))
    assert not stale, "docs/reference/ differs from the source. Run `make reference`."


def test_every_key_flag_and_public_name_has_a_description(pages):
    bare = [row[0] for page in pages.values() for row in table_rows(page) if not row[-1]]
    assert not bare, "Give each a docstring. That of a key is a string below its field."


def test_no_key_is_left_out(pages):
    sections = [each for each in descendants(Section) if each.__module__.startswith("tfseq.")]
    keys = {key for section in sections for key in section.model_fields}
    # No config has these. tfseq fills them in, for a user's tokenizer and for a chat's column.
    keys -= {"plugin", "roles", "is_all_trained", "is_jinja", "trains_last"}
    assert keys | set(FORMATS) <= {row[0].strip("`") for row in table_rows(pages["config.md"])}


def test_no_name_kind_or_command_is_left_out(pages):
    wanted = {
        "api.md": {f"tfseq.{name}" for name in tfseq.__all__},
        "config.md": {f"type: {name}" for name in (*KINDS, *TransformPlugin.built_in)},
        "commands.md": {f"tfseq {name}" for name in cli.COMMANDS},
    }
    for name, headings in wanted.items():
        # A heading counts only if words follow it, and not just a table or the next heading.
        described = re.findall(r"^#+ `(.*)`\n\n+[^#|\n]", FENCED.sub("", pages[name]), re.M)
        assert headings <= set(described)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_a_command_has_the_flags_of_its_help(pages, command, capsys):
    cli.run([command, "--help"])
    in_help = set(re.findall(r"^  (--\w+):", capsys.readouterr().out, re.M))
    section = pages["commands.md"].split(f"## `tfseq {command}`")[1].split("\n## ")[0]
    assert {row[0].strip("`") for row in table_rows(section)} == in_help - {"--set", "--flagfile"}


@pytest.mark.parametrize(
    ("page", "start"),
    [
        ("config.md", "| `beam_size` | integer ≥ 1 | `4` |"),
        ("config.md", "| `dropout` | number ≥ 0 and < 1 | `0.1` |"),
        ("config.md", "| `path` | path or list of paths |  |"),
        ("config.md", "| `lowercase` | boolean | `false` |"),
        ("config.md", "| `max` | number ≥ 1 | required |"),
        ("commands.md", "| `--model_dir` | string | required |"),
        ("commands.md", "| `--replicas` | integer from 1 to 4096 | `1` |"),
        ("api.md", "load_config(source: ConfigLike, overrides: Overrides | None = None) -> Config"),
    ],
)
def test_types_and_defaults_are_those_of_the_source(pages, page, start):
    assert f"\n{start}" in pages[page]


def anchors(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    seen = collections.Counter()
    for heading in re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.M):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text("utf-8")))
    for link in re.findall(r"(?:\]\(|^\[[^\]]+\]: )([^\s)]+)", prose, re.M):
        url = urllib.parse.urlsplit(urllib.parse.unquote(link))
        target = page.parent / url.path if url.path else page
        if not url.scheme and (
            not target.exists() or url.fragment and url.fragment not in anchors(target)
        ):
            yield link


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# A `b.c`\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#a-bc", "other.md#twice-1", "#own", "https://example.com/a#b"]
    bad = ["gone.md", "other.md#comment", "other.md#twice-2", "#twice"]
    page = tmp_path / "page.md"
    page.write_text("# Own\n`x[0](y)` " + " ".join(f"[`text`]({link})" for link in good + bad))
    assert list(broken_links(page)) == bad
