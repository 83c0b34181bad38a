"""Check the imports between modules, including those in functions and under TYPE_CHECKING.

A layer imports only the layers below it, and none of their modules or names that start with an underscore.
No modules import each other in a circle.

Usage: python .ci/imports.py [FOLDER]
"""

import ast
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

#: From the top down.
LAYERS = ("cli", "inverse", "agents", "envs")
#: `Rollouts.from_table` calls a reader, and the readers build `Rollouts`.
ALLOWED_IN_A_CIRCLE = {("quantal.envs.rollouts", "quantal.envs.read_rollouts")}


class Import(NamedTuple):
    """A module's import of a `target`: the dotted name of a module, or of a name in one."""

    place: str
    module: str
    target: str


def read_imports(root: Path) -> tuple[set[str], list[Import]]:
    """The modules, and their imports from quantal. A package imports whatever its `__init__.pyi` lists."""
    modules, imports = set(), []
    for path in sorted(path for layer in LAYERS for path in (root / layer).rglob("*.py*")):
        if path.suffix in (".py", ".pyi"):
            file = path.relative_to(root)
            package = ".".join(("quantal", *file.parent.parts))
            module = package if path.stem == "__init__" else f"{package}.{path.stem}"
            modules.add(module)
            for line, target in targets(path.read_text("utf-8"), package):
                if target.startswith("quantal."):
                    imports.append(Import(f"{file.as_posix()}:{line}", module, target))
    return modules, imports


def targets(source: str, package: str) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, f"{base}.{alias.name}") for alias in node.names)


def layer_of(name: str) -> str:
    return name.split(".")[1]


def faults_between_layers(imports: list[Import]) -> Iterator[str]:
    for place, module, target in imports:
        own, other = layer_of(module), layer_of(target)
        if other in LAYERS[: LAYERS.index(own)]:
            yield f"{place}: {target} is in a layer above {own}"
        elif own != other and "._" in target:
            yield f"{place}: {target} is private to {other}; give it a plain name there"


def circles(modules: set[str], imports: list[Import]) -> Iterator[str]:
    graph: dict[str, dict[str, str]] = {module: {} for module in sorted(modules)}
    for place, module, target in imports:
        imported = target if target in modules else target.rpartition(".")[0]
        if imported != module and (module, target) not in ALLOWED_IN_A_CIRCLE:
            graph[module].setdefault(imported, place)
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
        steps = [f"\n  {graph[a].pop(b)} imports {b}" for a, b in pairwise(circle)]
        yield "These imports form a circle:" + "".join(steps)


def main(root: Path) -> None:
    modules, imports = read_imports(root)
    if faults := [*faults_between_layers(imports), *circles(modules, imports)]:
        sys.exit("\n".join(faults))
    print(f"The imports of {len(modules)} modules keep to the rules.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])
