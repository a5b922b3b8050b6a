"""A digest of a module's code and of all the code that it imports from this package.

Comments, docstrings and layout do not count, so editing them reruns nothing.
"""

import ast
from functools import cache
from pathlib import Path

from weakant.files import digest_of, memoized

_PACKAGE = Path(__file__).parent
# These carry settings, files and messages about, and compute nothing that is stored.
_NEUTRAL = {
    "weakant",
    *(f"weakant.{name}" for name in ("errors", "files", "machine", "params", "processes")),
}


def of_code(*modules: str) -> str:
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and module not in _NEUTRAL:
            found[module], imports = _summary(module)
            waiting += imports
    return digest_of(found)


def _file(module: str) -> Path | None:
    base = _PACKAGE.joinpath(*module.split(".")[1:])
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)


@cache
def _summary(module: str) -> tuple[str, list[str]]:
    path = _file(module)
    if path is None:
        return "", []
    code, names = memoized("code", path, _parse)
    imports = [f"{base}.{name}" if _file(f"{base}.{name}") else base for base, name in names]
    templates = [file.read_text("utf-8") for file in sorted(path.parent.glob(f"{path.stem}.html*"))]
    return digest_of([code, templates]), imports


def _parse(path: Path) -> tuple[str, list[tuple[str, str]]]:
    tree = ast.parse(path.read_bytes())
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("weakant"):
            names += [(str(node.module), alias.name) for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [(a.name, "*") for a in node.names if a.name.startswith("weakant.")]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return digest_of(ast.unparse(tree)), names
