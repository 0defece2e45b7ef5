"""The tree keeps the shape that CONTRIBUTING.md describes."""

import ast
import collections
import pathlib
import re

ROOT = pathlib.Path(__file__).parents[1]
STAGES = re.findall(r"^\| `(\w+)/` \|", (ROOT / "CONTRIBUTING.md").read_text(), re.M)
MODULES = {path: ast.parse(path.read_text()) for path in sorted(ROOT.glob("tfseq/*/**/*.py"))}


def stage_of(path):
    return path.relative_to(ROOT).parts[1]


def imported_stages(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        # A bare `import tfseq` reaches every stage, so it counts as the first.
        parts = ([*name.split("."), STAGES[0]] for name in names)
        yield from (each[1] for each in parts if each[0] == "tfseq" and each[1] != "errors")


def test_every_folder_is_a_stage_of_the_map():
    assert {stage_of(path) for path in MODULES} == set(STAGES)
    assert {path.stem for path in ROOT.glob("tfseq/*.py")} == {
        "__init__",
        "__main__",
        "errors",
        "train",
    }


def test_imports_point_down():
    upward = {
        (str(path.relative_to(ROOT)), imported)
        for path, tree in MODULES.items()
        for imported in imported_stages(tree)
        if imported not in STAGES[STAGES.index(stage_of(path)) :]
    }
    assert upward == set()


def test_check_needs_no_model():
    trees = (tree for path, tree in MODULES.items() if stage_of(path) == "report")
    assert "training" not in {stage for tree in trees for stage in imported_stages(tree)}


def test_no_two_public_classes_share_a_name():
    counts = collections.Counter(
        node.name
        for tree in MODULES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1 and name[0] != "_"] == []
