"""Imports point one way, and the light parts stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "acclimate"
LAYERS = [
    *("core", "io", "encode", "estimator", "distances", "shallow", "selection", "deep", "catalogue", "auto"),
    *("tasks", "datasets", "bench", "report", "cli", "__main__"),
]
MODULES = [path for path in sorted(SOURCE.rglob("*.py")) if path != SOURCE / "__init__.py"]


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_those_before_it():
    backwards = []
    for path in MODULES:
        own = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        for name in imported_names(ast.parse(path.read_text(encoding="utf-8"))):
            top, layer, *_ = [*name.split("."), None]
            # The top-level names reach as far as the automatic mode.
            if top == "acclimate" and LAYERS.index(layer if layer in LAYERS else "auto") > own:
                backwards.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert not backwards


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import acclimate, acclimate.cli", {"numpy", "pandas", "sklearn"}),
        (
            "import acclimate; [getattr(acclimate, name) for name in acclimate.__all__]; "
            "acclimate.AutoClassifier().fit([[0], [1]] * 9, [0, 1] * 9, X_target=[[1], [2]] * 9)",
            {"torch", "transformers", "ot", "skada"},
        ),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(code, unwanted):
    result = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(result.stdout.split())
