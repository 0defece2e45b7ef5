import pytest

from tfseq import cli
from tfseq.config import parse_config


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """Runs the command, and returns the config and the report on one line, or else the error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, output="new/config.yaml"):
        status = cli.run(["convert", f"--output={output}", *arguments])
        printed = capsys.readouterr()
        if status:
            return None, printed.err
        return parse_config(output), " ".join(printed.out.split())

    return run
