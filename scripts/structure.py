#!/usr/bin/env python3
"""Checks the product crates' layers, what the gate and undo depend on, and where `unsafe` is forbidden.

A crate's lib.rs lists its top modules in a comment, `Layers: a b c`. Each may use only those to
its left.
"""

import graphlib
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

LAYERED = ["policy/src", "supervisor/gate/src", "supervisor/undo/src", "supervisor/src"]
MAX_LAYERS = 12
SAFE_ROOTS = [
    "policy/src/lib.rs",
    "supervisor/undo/src/lib.rs",
    "supervisor/src/lib.rs",
    "supervisor/src/main.rs",
    "shim/src/main.rs",
]
LEAN_CRATES = ["execgate-gate", "execgate-undo"]
NOT_IN_LEAN_CRATES = {"clap", "tokio", "rmcp"}

TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/
    | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])'
    | (?:r\#)?(?P<code>\w+ | :: | \S)""",
    re.VERBOSE | re.DOTALL,
)

Names = tuple[str, ...]


def tokens(source: str) -> deque[str]:
    r"""The code, without comments and literals.

    >>> " ".join(tokens('''f::<'a>('"', r#"a"b"#, "\\"") // c'''))
    "f :: < ' a > ( , , )"
    """
    return deque(match["code"] for match in TOKEN.finditer(source) if match["code"])


def take_paths(code: deque[str], start: Names = ()) -> Iterator[tuple[Names, str]]:
    """Takes one path or `use` tree, and yields each path in it with the name that it binds."""
    if code[0] == "{":
        while code.popleft() != "}":
            if code[0] != "}":
                yield from take_paths(code, start)
        return
    path = (*start, code.popleft())
    if code and code[0] == "::":
        code.popleft()
        yield from take_paths(code, path)
    elif code and code[0] == "as":
        code.popleft()
        yield path, code.popleft()
    else:
        yield path, path[-2] if path[-1] == "self" and start else path[-1]


def root_names(source: str, module: Names) -> Iterator[str]:
    """What a module's source takes from the crate root. `*` stands for the root itself.

    >>> def names(source): return list(root_names(source, ("top", "inner")))
    >>> names("use crate::{a::{self, B}, c as d, e::*,}; fn f() { crate::g::<u8>(); }")
    ['a', 'a', 'c', 'e', 'g']
    >>> names("pub(super) use super::{x, super::a}; mod t { use super::super::y; } use {crate::b};")
    ['top', 'a', 'top', 'b']
    >>> names("pub(crate) fn f(&self) { self.x } use super::super::*; use crate as c;")
    ['*', '*']
    """
    code, blocks = tokens(source), list[Names]()
    while code:
        if len(code) > 2 and code[0] == "mod" and code[2] == "{":
            blocks.append((code[1],))
            code.popleft(), code.popleft(), code.popleft()
        elif code[0] in ("crate", "super", "self") and code[1] in ("::", "as"):
            for path, _ in take_paths(code):
                full = [*module, *(name for block in blocks for name in block)]
                for name in path:
                    if name in ("crate", "super"):
                        del full[0 if name == "crate" else -1 :]
                    elif name != "self":
                        full.append(name)
                yield full[0] if full else "*"
        elif (token := code.popleft()) == "{":
            blocks.append(())
        elif token == "}":
            blocks.pop()


def reexports(root: str) -> dict[str, str]:
    """The first name on the path of each item that the crate root imports.

    >>> reexports("pub use a::{B, c::D as E}; use crate::f::G;")
    {'B': 'a', 'E': 'a', 'G': 'f'}
    """
    code, owners = tokens(root), {}
    while code:
        if code.popleft() == "use":
            for path, name in take_paths(code):
                owners[name] = path[path[0] in ("crate", "self")]
    return owners


def layer_faults(files: dict[str, str]) -> Iterator[str]:
    """What is wrong with the crate that has these sources.

    >>> crate = {"lib.rs": "//! Layers: a b\\nmod a; mod b; pub use b::B;", "b.rs": "use crate::a;"}
    >>> list(layer_faults(crate))
    []
    >>> print(*layer_faults(crate | {"a/mod.rs": "fn f() -> super::B {}"}), sep="\\n")
    a/mod.rs: `a` uses `b`, which is to its right
    lib.rs: a circle: a -> b -> a
    >>> list(layer_faults(crate | {"a.rs": "use super::*;"}))
    ['a.rs: `*` of the crate root belongs to no layer']
    >>> list(layer_faults({"lib.rs": "mod a;"}))
    ['lib.rs: a `Layers:` comment must list exactly: a']
    """
    root = files["lib.rs"]
    modules = re.findall(r"\bmod (\w+)", " ".join(tokens(root)))
    stated = re.search(r"^//!? Layers: (.*)", root, re.MULTILINE)
    order = stated[1].split() if stated else []
    if len(modules) > MAX_LAYERS:
        yield f"lib.rs: {len(modules)} top modules, over the limit of {MAX_LAYERS}"
    if sorted(order) != sorted(modules):
        yield f"lib.rs: a `Layers:` comment must list exactly: {' '.join(modules)}"
    owners = reexports(root) | {module: module for module in modules}
    uses: dict[str, list[str]] = {module: [] for module in modules}
    for file, source in sorted(files.items()):
        module = Path(file.removesuffix(".rs").removesuffix("/mod")).parts
        if (user := module[0]) not in modules:
            continue
        names = set(root_names(source, module))
        for name in sorted(name for name in names if owners.get(name) not in modules):
            yield f"{file}: `{name}` of the crate root belongs to no layer"
        for used in sorted(
            {owners.get(name, "") for name in names} & {*modules} - {user}
        ):
            uses[used].append(user)
            if user in order and used in order[order.index(user) :]:
                yield f"{file}: `{user}` uses `{used}`, which is to its right"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"lib.rs: a circle: {' -> '.join(error.args[1])}"


def faults() -> Iterator[str]:
    for folder in map(Path, LAYERED):
        files = {
            str(file.relative_to(folder)): file.read_text()
            for file in folder.rglob("*.rs")
        }
        found = layer_faults(files) if files else ["lib.rs: missing"]
        yield from (f"{folder}/{fault}" for fault in found)
    for root in SAFE_ROOTS:
        if "#![forbid(unsafe_code)]" not in "".join(tokens(Path(root).read_text())):
            yield f"{root}: needs #![forbid(unsafe_code)]"
    for crate in LEAN_CRATES:
        tree = f"cargo tree --locked --package {crate} --all-features --prefix none"
        listed = subprocess.run(
            tree.split(), stdout=subprocess.PIPE, text=True, check=False
        )
        if listed.returncode:
            yield f"`{tree}` failed"
        families = set(re.findall(r"^[a-z0-9]+", listed.stdout, re.MULTILINE))
        for name in sorted(families & NOT_IN_LEAN_CRATES):
            yield f"{crate} depends on {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
