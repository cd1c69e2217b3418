"""The rules of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "pylinear"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def layers():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| (`.*?`) \|", page.split("## Layers")[1].split("\n## ")[0], re.M)
    return [name for row in rows for name in re.findall(r"`(\w+)", row)]


def imports(source):
    """What it imports when it runs, at the top or in a function."""
    text = re.sub(
        r"^if TYPE_CHECKING:\n(    .*\n|\n)+", "if 0: 0\n", source.read_text(), flags=re.M
    )
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(source):
    return source.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_imports_point_down_the_documented_layers():
    order = ["__main__", "__init__", *layers(), "__version__"]
    for source in SOURCES:
        below = order[order.index(layer_of(source)) :]
        for name in imports(source):
            if name.startswith("pylinear."):
                assert name.split(".")[1] in below, f"{source.name} imports {name}"


def test_no_module_imports_itself_by_way_of_others():
    def name_of(source):
        return ".".join(source.relative_to(ROOT).with_suffix("").parts)

    modules = {name_of(source) for source in SOURCES}
    graph = {
        name_of(source): {m for name in imports(source) for m in (name, name.rpartition(".")[0])}
        & modules
        for source in SOURCES
    }
    assert "pylinear.workflow.trainer" in graph["pylinear.workflow.training"]
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_only_the_commands_print_and_only_one_module_starts_threads():
    for source in SOURCES:
        names = set(imports(source))
        if layer_of(source) not in ("cli", "liblinearutil"):
            assert "click" not in names
            assert not re.search(r"\bprint\(", source.read_text()), source
        if layer_of(source) != "parallel":
            assert not any(re.match(r"threading.Thread|concurrent", n) for n in names)
        if layer_of(source) != "blas":
            assert not any(name.startswith("threadpoolctl") for name in names)


def test_every_loop_has_the_stub_that_gets_it_built():
    built = {stub.with_suffix(".py") for stub in PACKAGE.glob("_loops/*.pyi")}
    assert built == {source for source in SOURCES if "cython" in imports(source)}
