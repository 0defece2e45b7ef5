"""Runs the examples of each page, in order, in a copy of the folder that `tfseq demo` leaves.

A `python` block is executed, and a `bash` block holds tfseq commands. A block is saved as a file
if its first line is `# name.yaml`, or if `<!-- file: name -->` precedes it. An `sh` block needs
a shell, a download or many minutes, and is not run.
"""

import pathlib
import re
import shlex
import shutil

import pytest

from tfseq import cli
from tfseq.cli.demo import starter
from tfseq.config import Batching, Config, Corpus, Feature, training
from tfseq.rows.qa.settings import Answers
from tfseq.rows.windows import settings as windows

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n((?:# (\S+\.ya?ml)\n)?.*?)^```", re.M | re.S
)
with_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Smaller than the real one, and with no eval split, whose decoder is slow to trace."""
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(starter, "_LINES", {"test": 3, "dev": 3, "train": 400})
        patch.setattr(starter, "_CONFIG", starter._CONFIG.replace("layers: 2", "layers: 1"))
        for name, text in starter.files(updates=2).items():
            (folder / name).write_text(
                text if name != "config.yaml" else re.sub(".*eval:.*", "", text)
            )
        config = f"--config={folder / 'config.yaml'}"
        assert cli.run(["vocab", config, "--size=300"]) == 0
        assert cli.run(["train", config, f"--model_dir={folder / 'model'}"]) == 0
    return folder


@pytest.mark.slow
@with_each_page
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    names = {}
    for file, language, text, config in BLOCK.findall(page.read_text()):
        if file or config:
            pathlib.Path(file or config).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "bash":
            for line in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, cli.run(arguments)) == ("tfseq", 0), line


@with_each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_config_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    sections = [Config, Feature, Batching, Corpus, windows.Windows, Answers]
    sections += [training.Model, training.Training, training.Decoding]
    keys = {key for section in sections for key in section.model_fields}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`:.]", text)} == set()
