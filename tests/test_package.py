"""tfseq as it is installed, away from the checkout."""

import configparser
import os
import pathlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import tfseq

pytestmark = pytest.mark.slow

ROOT = pathlib.Path(__file__).parents[1]


def test_every_public_name_exists():
    assert all(callable(getattr(tfseq, name)) for name in tfseq.__all__)


def test_the_oldest_versions_are_the_declared_floors():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    required = settings["options"]["install_requires"].strip().splitlines()
    floors = dict(re.match(r"([\w.-]+)>=([\d.]+)", each).groups() for each in required)
    pins = dict(re.findall(r"(.+)==(.+)", (ROOT / "requirements-oldest.txt").read_text()))
    assert "protobuf" in floors
    assert [name for name in floors if pins[name] not in (floors[name], f"{floors[name]}.0")] == []


def test_the_wheel_is_whole_and_help_does_not_wait_for_tensorflow(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "tfseq", source / "tfseq", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {path.relative_to(source) for path in source.glob("tfseq/**/*") if path.is_file()}
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    assert [path for path in files if not (site / path).exists()] == []

    program = (
        "import sys; from tfseq import cli\n"
        "for name in cli.COMMANDS: assert cli.run([name, '--help']) == 0\n"
        "print(cli.__file__, 'tensorflow' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=site, env=environment)
    assert printed.decode().endswith(f"{site / 'tfseq/cli/__init__.py'} False\n")
