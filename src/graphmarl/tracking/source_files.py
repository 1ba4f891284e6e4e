"""Static analysis of one source or data file: its digest, its imports, and its effects on other modules."""

import ast
import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

DIGEST_LENGTH = 16
_MODULE_PATH = re.compile(r"(graphmarl(?:\.\w+)+)(?::[\w.]+)?")
_MODULE_PATH_PREFIX = re.compile(r"(graphmarl(?:\.\w+)+)\.\w*")
_IMPORT_FUNCTIONS = ("import_module", "resolve_name", "__import__")
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.TypeAlias)
_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


@dataclass(frozen=True)
class SourceSummary:
    """What a module's syntax tree says about it.

    Attributes:
        digest: Independent of comments, docstrings, formatting and the Python version.
        imports: The names that it may import, at any nesting level. Relative names keep their leading dots, and
            `from a import b` gives both `a` and `a.b`.
        imported_packages: The packages from which it imports a module whose name is computed at run time.
        constant_lookups: `("MIXERS", "qmix")` for each expression such as `MIXERS["qmix"]`.
        assigned_objects: `a` for each assignment such as `a.b.c = ...`, `a[b] = ...` or `setattr(a, ...)`.
        builtin_names: The variables that its imports of graphmarl bind.
        has_side_effects: Whether its top level does more than import and define names.
    """

    digest: str
    imports: frozenset[str] = frozenset()
    imported_packages: frozenset[str] = frozenset()
    constant_lookups: frozenset[tuple[str, str]] = frozenset()
    assigned_objects: frozenset[str] = frozenset()
    builtin_names: frozenset[str] = frozenset()
    has_side_effects: bool = True


def hash_bytes(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:DIGEST_LENGTH]


@functools.cache
def hash_data_file(contents: bytes, suffix: str) -> str:
    """Hash a data file. For YAML, only the parser's events count, so comments and layout do not."""
    if suffix in (".yaml", ".yml"):
        with contextlib.suppress(yaml.YAMLError):  # whoever loads the file reports the error
            events = yaml.parse(contents, yaml.CBaseLoader)
            fields = [(type(event).__name__, *map(vars(event).get, ("anchor", "value"))) for event in events]
            return hash_bytes(ascii(fields).encode())
    return hash_bytes(contents)


@functools.cache
def summarize_source(source: bytes) -> SourceSummary:
    """Analyze the contents of a .py file without executing it."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # importing the module reports the error
        return SourceSummary(hash_bytes(source))
    tokens: list[str] = []
    nodes: list[ast.AST] = []
    _serialize_tree(tree, tokens, nodes)
    return SourceSummary(
        hash_bytes(" ".join(tokens).encode()),
        frozenset(_find_imports(nodes)),
        frozenset(_find_imported_packages(nodes)),
        frozenset(_find_constant_lookups(nodes)),
        frozenset(_find_assigned_objects(nodes)),
        frozenset(_find_builtin_names(nodes)),
        not all(map(_is_definition, tree.body)),
    )


def _serialize_tree(node: Any, tokens: list[str], nodes: list[ast.AST]) -> None:
    """Append the tree to `tokens` and its nodes to `nodes`.

    Unlike `ast.dump`, it omits every empty or zero field, so a field that a later Python adds changes nothing.
    """
    if isinstance(node, list):
        for child in node:
            _serialize_tree(child, tokens, nodes)
    elif not isinstance(node, ast.AST):
        tokens.append(ascii(node))
    elif not _is_placeholder(node):
        nodes.append(node)
        tokens.append(type(node).__name__)
        for name in node._fields:
            value = getattr(node, name, None)
            if name not in _IGNORED_FIELDS and (value or isinstance(node, ast.Constant)):
                tokens.append(name)
                _serialize_tree(value, tokens, nodes)
        tokens.append(")")


def _is_placeholder(node: ast.AST) -> bool:
    """Whether a statement is a docstring, `...` or `pass`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_definition(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name()):
            return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
        case ast.If(test=ast.Compare(left=ast.Name("__name__"), ops=[ast.Eq()]), orelse=[]):
            return True
    return isinstance(statement, _DEFINITIONS) or _is_placeholder(statement)


def _get_import_argument(node: ast.AST) -> ast.expr | None:
    """The first argument, if `node` calls a function such as `importlib.import_module`."""
    match node:
        case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name), args=[argument, *_]) if name in _IMPORT_FUNCTIONS:
            return argument
    return None


def _find_imports(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and (path := _MODULE_PATH.fullmatch(node.value)):
                yield path[1]
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (parent := "." * node.level + (node.module or ""))
            yield from (f"{parent}{'.' * bool(node.module)}{alias.name}" for alias in node.names)
        elif isinstance(argument := _get_import_argument(node), ast.Constant):
            yield str(argument.value).partition(":")[0]


def _find_builtin_names(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.asname or "graphmarl" for alias in node.names if alias.name.startswith("graphmarl"))
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("graphmarl"):
            yield from (alias.asname or alias.name for alias in node.names)


def _find_imported_packages(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.JoinedStr([ast.Constant(str(text)), *_]) if prefix := _MODULE_PATH_PREFIX.fullmatch(text):
                yield prefix[1]
            case ast.Call() if (argument := _get_import_argument(node)) and not isinstance(argument, ast.Constant):
                if "graphmarl." not in ast.unparse(argument):
                    yield "."


def _find_constant_lookups(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        match node:
            case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), ast.Constant(str(key))):
                yield name, key


def _find_assigned_objects(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case (
                ast.Attribute(target, ctx=ast.Store())
                | ast.Subscript(target, ctx=ast.Store())
                | ast.Call(ast.Name("setattr"), [target, *_])
            ):
                while isinstance(target, ast.Attribute | ast.Subscript):
                    target = target.value
                if isinstance(target, ast.Name):
                    yield target.id
