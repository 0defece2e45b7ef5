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

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n((?:# (\S+\.ya?ml)\n)?.*?)^```", re.M | re.S
)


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


def has_examples(page):
    return any(
        language in ("python", "bash") for _, language, *_ in BLOCK.findall(page.read_text())
    )


def run_examples(markdown, title):
    names = {}
    for file, language, text, config in BLOCK.findall(markdown):
        if file or config:
            pathlib.Path(file or config).write_text(text)
        elif language == "python":
            exec(compile(text, title, "exec"), names)
        elif language == "bash":
            for line in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, cli.run(arguments)) == ("tfseq", 0), line


def case_of(page):
    return pytest.param(page, id=page.stem, marks=[pytest.mark.core] * (page.stem == "README"))


@pytest.mark.slow
@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if has_examples(page)])
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    run_examples(page.read_text(), page.name)
