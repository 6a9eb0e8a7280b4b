#!/usr/bin/env python3
"""Fails if the top-level modules of a crate import each other in a cycle.

A name that lib.rs or main.rs re-exports belongs to the module that it comes from. What
that file defines itself counts as one more module. Test modules are left out.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

COMMENTS_AND_LITERALS = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\br(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""",
    re.DOTALL,
)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*(?:pub\S*\s+)?mod (\w+)\s*([;{])")
USE = re.compile(r"\buse\s+([^;]+);")


def block(code: str, start: int) -> str:
    """The text from the brace at `start` through the one that closes it."""
    depth = 0
    for brace in re.finditer(r"[{}]", code[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return code[start : start + brace.end()]
    raise ValueError("a brace is never closed")


def code_of(file: Path) -> str:
    """A file without its comments, literals and test modules."""
    code = COMMENTS_AND_LITERALS.sub("", file.read_text())
    while test := TEST_MODULE.search(code):
        body = block(code, test.start(2)) if test[2] == "{" else ";"
        code = code[: test.start()] + code[test.start(2) + len(body) :]
    return code


def submodules(code: str) -> list[str]:
    return re.findall(r"\bmod (\w+);", code)


def files_of(directory: Path, module: str, depth: int) -> Iterator[tuple[str, int]]:
    """The code of a module and of each one inside it, with how deep it is nested."""
    file = directory / f"{module}.rs"
    code = code_of(file if file.exists() else directory / module / "mod.rs")
    yield code, depth
    for child in submodules(code):
        yield from files_of(directory / module, child, depth + 1)


def first_names(code: str, start: int) -> list[str]:
    """The first name of each path at `start`: `a` and `c` for `{a::b, c::{d, e}}`."""
    if code[start] != "{":
        return re.findall(r"^\w+", code[start : start + 100])
    paths = block(code, start)[1:-1]
    while "{" in paths:
        paths = re.sub(r"\{[^{}]*\}", "", paths)
    return re.findall(r"(?:^|,)\s*(\w+)", paths)


def imports(root: Path) -> dict[str, set[str]]:
    """For each top-level module of the crate, the others that it imports."""
    root_code = code_of(root)
    modules = {
        name: list(files_of(root.parent, name, 1)) for name in submodules(root_code)
    }
    owners = {name: name for name in modules}
    for use in USE.findall(root_code):
        tree = re.sub(r"^(crate|self)::", "", use)
        for path in re.finditer(r"(\w+)::(\{.*?\}|[\w:* ]+)", tree, re.DOTALL):
            owner = path[1] if path[1] in modules else ""
            names = re.findall(r"\w+", path[2])
            if owner and "*" in path[2]:
                whole = "".join(code for code, _ in modules[owner])
                names = re.findall(r"\bpub\S* (?:async )?\w+ (\w+)", whole)
            owners = dict.fromkeys(names, owner) | owners

    in_root = re.findall(r"\w+", re.sub(r"\bmod \w+;", "", USE.sub("", root_code)))
    graph = {root.name: {owners[name] for name in in_root if name in owners}}
    for module, files in modules.items():
        graph[module] = {
            owners.get(name, root.name)
            for code, depth in files
            for path in re.finditer(rf"\bcrate::|(?:\bsuper::){{{depth}}}", code)
            for name in first_names(code, path.end())
        }
    return {module: used - {module, ""} for module, used in graph.items()}


def main() -> int:
    repository = Path(__file__).resolve().parent.parent
    roots = sorted(
        file
        for name in ("lib.rs", "main.rs")
        for file in repository.glob(f"crates/*/*/src/**/{name}")
    )
    if not roots:
        sys.exit("No crates were found.")
    failed = False
    for root in roots:
        try:
            TopologicalSorter(imports(root)).prepare()
        except CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            print(f"{root.parent.relative_to(repository)} has an import cycle: {cycle}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
