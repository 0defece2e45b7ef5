"""No config, however large or wrong, ends in a traceback or acts on the terminal."""

import functools
import re

import pytest

import tfseq
from tfseq import cli

GOOD = "features: {text: {type: ids}}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
MERGES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)
)
WRONG = {
    "lists": ("seed: " + "[" * 20_000 + "]" * 20_000, "32 levels"),
    "blocks": ("seed:\n" + "- " * 20_000, "32 levels"),
    "cycle": ("seed: &a [*a]", "32 levels"),
    "aliases": (ALIASES, "100,000 keys and values"),
    "merges": (MERGES, "100,000 keys and values"),
    "long aliases": (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 500}]", "4 MiB"),
    "long file": ("#" * 5 * 2**20, "4 MiB"),
    "digits": ("seed: 0x" + "f" * 5000, "300 digits"),
    "bool": ("seed: !!bool maybe", "YAML"),
    "int": ("seed: !!int ''", "YAML"),
    "time": ("seed: !!timestamp soon", "YAML"),
    "date": ("seed: 2020-13-45", "YAML"),
    "half a pair": ('model: {"\\udc80": 1}', "Unicode|unknown key"),
    "nul": ('cache_dir: "a\\0"', "NUL|unknown key"),
    "code": ('seed: "\\UFFFFFFFF"', "YAML"),
}


@pytest.mark.parametrize(("text", "message"), WRONG.values(), ids=WRONG)
def test_a_file_or_a_flag_is_refused(tmp_path, capsys, text, message):
    path = tmp_path / "config.yaml"
    path.write_text(GOOD + text)
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(path)
    path.write_text(GOOD)
    assert cli.run(["check", f"--config={path}", f"--set=model={text}"]) == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_dict_or_an_override_is_refused():
    good, cycle = {"features": {"text": {"type": "ids"}}}, {}
    cycle["again"] = cycle
    deep = functools.reduce(lambda inner, _: [inner], range(20_000), [])
    wide = functools.reduce(lambda inner, _: [inner] * 9, range(12), [])
    for value, message in ((deep, "32 levels"), (cycle, "32 levels"), (wide, "100,000")):
        with pytest.raises(tfseq.ConfigError, match=message):
            tfseq.load_config(good | {"seed": value})
        with pytest.raises(tfseq.ConfigError, match=message):
            tfseq.load_config(good, {"seed": value})
    with pytest.raises(tfseq.ConfigError, match="write a key"):
        tfseq.load_config(good, {".".join("a" * 5000): 1})


def test_escape_codes_are_spelled_out(tmp_path, capsys):
    code = "\x1b]0;title\x07\x9b2J"
    corpus, config = tmp_path / f"{code}.csv", tmp_path / "config.yaml"
    corpus.write_text(f"text,\n1,{code}\n")
    spelled = str(corpus).encode("unicode_escape").decode()
    config.write_text(f'{GOOD}data: {{train: {{path: "{spelled}"}}}}')
    for flags in ([], [f"--set={code}=1"], [f"--{code}"], [f"--config={code}"]):
        cli.run(["check", f"--config={config}", *flags])
        printed = "".join(capsys.readouterr())
        assert r"\x1b]0;title\x07\x9b2J" in printed and not set(printed) & set("\x1b\x07\x9b")
    with pytest.raises(tfseq.ConfigError, match=r"Cannot read \\x1b"):
        tfseq.load_config(code)
