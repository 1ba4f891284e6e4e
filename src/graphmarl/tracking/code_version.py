"""The code that trains a run: the built-in modules and data files that it can reach, and its plugins.

Reachability is static, from the run's components and the training loop, so it includes lazy imports and does not
depend on what else the process has imported. A module that is imported by name must be named in a string that starts
with "graphmarl.", or be in the package of the module that imports it.
"""

import functools
import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import graphmarl
from graphmarl import registry
from graphmarl.tracking.identity import CodeVersion, Plugin, compute_digest
from graphmarl.tracking.source_files import DIGEST_LENGTH, SourceSummary, hash_data_file, summarize_source

_PACKAGE_DIRECTORY = Path(graphmarl.__file__).parent
_TRAINING_MODULES = ("graphmarl.training.loop", "graphmarl.training.runtime")
# These choose settings, store results or present them. They do not affect what a run computes.
_EXCLUDED_MODULES = tuple(
    f"graphmarl.{name}."
    for name in (
        *("cli", "config", "reports", "sweeps", "tracking", "viewer"),
        *("confidence_intervals", "errors", "registry", "yaml_loader"),
        *("training.checkpoints", "training.progress", "training.signals", "training.weights"),
    )
)
# By path, the module spec and the source of each imported module when it was first analyzed. An edit takes effect
# only when the module is reloaded, which replaces its spec.
_imported_sources: dict[Path, tuple[Any, bytes]] = {}


def compute_code_version(
    components: Iterable[type], plugins: Iterable[str] = (), environment_modules: Iterable[str] = ()
) -> CodeVersion:
    """Identify the code of a run.

    Args:
        components: The classes that the run's config selects.
        plugins: The names of the imported modules that the user gave as plugins. Plugins that define a component or
            patch graphmarl are found without being named.
        environment_modules: The modules that the environment imports by name. They are not imported here.
    """
    components = list(components)
    class_modules = {base.__module__ for component in components for base in component.__mro__}
    used_plugins = {component.__module__ for component in components if not _is_builtin(component.__module__)}
    used_plugins |= {name for name in (*class_modules, *environment_modules) if _is_local(name)}
    used_plugins |= set(_find_assigning_modules())
    used_plugins |= {name for name in plugins if _has_side_effects(name)}
    roots = {*_TRAINING_MODULES, *filter(_is_builtin, class_modules)}
    modules = _collect_modules(roots | used_plugins)
    if indirect_plugins := set(_find_indirect_plugins(modules)) - used_plugins:
        used_plugins |= indirect_plugins
        modules = _collect_modules(roots | used_plugins)

    files = {name: path for name, path in modules.items() if path and _is_builtin(name)}
    digests = {path: _summarize_module(name).digest for name, path in files.items()}
    for directory in {path.parent for path in files.values()}:
        digests |= {path: hash_data_file(path.read_bytes(), path.suffix) for path in _find_data_files(directory)}
    return CodeVersion.from_contents(
        graphmarl.__version__,
        [component.__qualname__ for component in components],
        {path.relative_to(_PACKAGE_DIRECTORY).as_posix(): digest for path, digest in digests.items()},
        [_describe_plugin(name, name in used_plugins or name in modules) for name in sorted({*used_plugins, *plugins})],
    )


def _describe_plugin(name: str, is_used: bool) -> Plugin:
    """The digest covers the plugin and the local modules that it imports, and not their names or paths."""
    modules = [module for module in _collect_modules({name}, include_builtin=False) if module]
    digest = compute_digest(sorted(_summarize_module(module).digest for module in modules))[:DIGEST_LENGTH]
    path = _find_source(name)
    file_hash = hashlib.sha256(_read_source(name, path)).hexdigest() if path else None
    return Plugin(name, digest, is_used, path.name if path else None, file_hash)


def _has_side_effects(plugin: str) -> bool:
    return any(_summarize_module(name).has_side_effects for name in _collect_modules({plugin}, include_builtin=False))


def _is_builtin(name: str) -> bool:
    return name.partition(".")[0] == "graphmarl"


def _is_local(name: str) -> bool:
    """Whether a module is the user's own: neither graphmarl's, nor Python's, nor in an installed package."""
    if _is_builtin(name) or (name != "__main__" and name.partition(".")[0] in sys.stdlib_module_names):
        return False
    top_level_path = _find_source(name.partition(".")[0]) if "." in name else None
    if top_level_path and not _is_local_path(str(top_level_path)):
        return False
    path = _find_source(name)
    return name == "__main__" if path is None else _is_local_path(str(path))


def _is_local_path(path: str) -> bool:
    return not path.startswith((f"{_PACKAGE_DIRECTORY}/", *_find_library_directories(tuple(sys.path))))


@functools.cache
def _find_library_directories(search_path: tuple[str, ...]) -> list[str]:
    """The standard library, and the directories of `search_path` into which packages have been installed."""
    directories = [directory for directory in search_path if any(Path(directory).glob("*.dist-info"))]
    return [f"{Path(directory).absolute()}/" for directory in (sysconfig.get_path("stdlib"), *directories)]


def _get_namespace(name: str) -> dict[str, Any]:
    """The globals of an imported module. Reading them does not trigger a module-level `__getattr__`."""
    module = sys.modules.get(name)
    return object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}


def _find_source(name: str) -> Path | None:
    """Locate a module's .py file without importing the module or its parents."""
    if _is_builtin(name):
        stem = f"{_PACKAGE_DIRECTORY}{name.removeprefix('graphmarl').replace('.', '/')}"
        return next(map(Path, filter(os.path.isfile, (f"{stem}/__init__.py", f"{stem}.py"))), None)
    file = _get_namespace(name).get("__file__")
    if file is None and name not in sys.modules:
        directories = [*sys.path, str(Path.cwd())]
        for segment in name.split("."):
            if not (spec := PathFinder.find_spec(segment, directories)):
                return None
            file, directories = spec.origin, list(spec.submodule_search_locations or ())
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _read_source(name: str, path: Path) -> bytes:
    if not (namespace := _get_namespace(name)):
        return path.read_bytes()
    if path not in _imported_sources or _imported_sources[path][0] is not namespace.get("__spec__"):
        _imported_sources[path] = namespace.get("__spec__"), path.read_bytes()
    return _imported_sources[path][1]


def _summarize_module(name: str) -> SourceSummary:
    if path := _find_source(name):
        return summarize_source(_read_source(name, path))
    # A notebook has no source file, so its definitions are identified by their bytecode.
    namespace = _get_namespace(name)
    code = [_describe_code(function.__code__) for function in _get_functions(name) if function.__globals__ is namespace]
    imports = {_get_defining_module(value) for value in namespace.values()}
    return SourceSummary(compute_digest(sorted(map(compute_digest, code))), frozenset(imports - {""}))


def _describe_code(code: CodeType) -> list[Any]:
    constants = [
        _describe_code(value) if isinstance(value, CodeType) else ascii(value)
        for value in code.co_consts[bool(code.co_flags & inspect.CO_HAS_DOCSTRING) :]
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _get_defining_module(value: Any) -> str:
    if issubclass(type(value), ModuleType):
        return object.__getattribute__(value, "__dict__").get("__name__", "")
    if type(value) is FunctionType:
        return value.__globals__.get("__name__", "")
    return str(value.__module__) if issubclass(type(value), type) else ""


def _get_functions(name: str) -> Iterator[FunctionType]:
    """The functions in an imported module's globals and in the classes that it defines."""
    for value in list(_get_namespace(name).values()):
        is_own_class = issubclass(type(value), type) and value.__module__ == name
        for member in vars(value).values() if is_own_class else [value]:
            function = member.__func__ if type(member) in (classmethod, staticmethod) else member
            if type(function) is FunctionType:
                yield function


def _collect_modules(roots: Iterable[str], include_builtin: bool = True) -> dict[str, Path | None]:
    """The source file of each module that `roots` reach. Installed packages are followed only if a root is in them."""
    pending, visited, modules = list(roots), set(), {}
    roots, root_packages = set(pending), {name.partition(".")[0] for name in pending}
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        if _is_builtin(name):
            if not include_builtin or name == "graphmarl" or f"{name}.".startswith(_EXCLUDED_MODULES):
                continue
        elif name.partition(".")[0] not in root_packages and not _is_local(name):
            continue
        if (path := _find_source(name)) or name in roots:
            modules[name] = path
            pending += _get_dependencies(name, path)
    return modules


def _get_dependencies(name: str, path: Path | None) -> Iterator[str]:
    summary = _summarize_module(name)
    package = name if path and path.stem == "__init__" else name.rpartition(".")[0]

    def resolve_relative_name(imported: str) -> str:
        level = len(imported) - len(suffix := imported.lstrip("."))
        parent = package.rsplit(".", level - 1)[0] if level else ""
        return ".".join(filter(None, (parent, suffix)))

    if parent := name.rpartition(".")[0]:
        yield parent
    imports = filter(None, map(resolve_relative_name, summary.imports))
    yield from filter(_is_builtin, imports) if _is_builtin(name) else imports  # see _find_indirect_plugins
    for imported_package in filter(None, map(resolve_relative_name, summary.imported_packages)):
        if initializer := _find_source(imported_package):
            for file in initializer.parent.rglob("*.py"):
                segments = file.relative_to(initializer.parent).with_suffix("").parts
                yield ".".join((imported_package, *segments)).removesuffix(".__init__")
    for variable, key in summary.constant_lookups:
        if isinstance(entries := getattr(registry, variable, None), registry.Registry) and key in entries:
            yield entries[key].__module__


def _find_data_files(package_directory: Path) -> Iterator[Path]:
    for pattern in ("*.yaml", "*.json", "data/**/*.yaml", "data/**/*.json", "data/**/*.np[yz]", "data/**/*.csv"):
        yield from (path for path in package_directory.glob(pattern) if not path.name.startswith("."))


def _find_assigning_modules() -> Iterator[str]:
    """The imported local modules whose source assigns to an attribute of a graphmarl module or class."""
    for name in list(sys.modules):
        namespace = _get_namespace(name)
        file = namespace.get("__file__")
        if not (isinstance(file, str) and _is_local_path(file) and (path := _find_source(name))):
            continue
        if name != "__mp_main__" and b"graphmarl" in _read_source(name, path):
            summary = _summarize_module(name)
            owners = (_get_defining_module(namespace.get(variable)) for variable in summary.assigned_objects)
            if summary.assigned_objects & summary.builtin_names or any(map(_is_builtin, owners)):
                yield name


def _find_indirect_plugins(modules: Iterable[str]) -> Iterator[str]:
    """The local modules that built-in `modules` were edited to import, or whose functions have replaced theirs."""
    candidates: set[str] = set()
    for name in filter(_is_builtin, modules):
        candidates |= {module for module in _summarize_module(name).imports if not module.startswith(".")}
        # Profilers and debuggers wrap the training loop's methods without changing the method that is trained.
        if not name.startswith("graphmarl.training."):
            candidates.update(map(_get_defining_module, _get_functions(name)))
    return filter(_is_local, candidates - {""})
