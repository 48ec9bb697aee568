"""Lower folders do not import higher ones."""

import ast
import re

from helpers import ROOT

PACKAGE = ROOT / "bundle/brainbleed"


def layers():
    """From the table in the docs, the lowest first."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    return [name for row in rows for name in re.findall(r"`(\w+)(?:/|\.py)`", row)]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_the_import_order():
    order = layers()
    parts = {path.stem for path in PACKAGE.iterdir() if path.name[0] not in "._"}
    assert parts == set(order)
    upward = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        if (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) in parts
        for name in imports(path)
        if name.startswith("brainbleed.") and name.split(".")[1] in order[order.index(own) + 1 :]
    ]
    assert upward == []


def test_no_script_imports_another():
    scripts = {path.stem: path for path in (ROOT / "scripts").glob("*.py")}
    assert [name for path in scripts.values() for name in imports(path) if name.split(".")[0] in scripts] == []
