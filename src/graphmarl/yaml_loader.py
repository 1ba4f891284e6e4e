"""The parser of all YAML input. Scalars stay strings, for their key's type to convert."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from graphmarl.errors import ConfigError, abbreviate

MAX_FILE_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 32


class _Size(NamedTuple):
    """The size of a YAML node after its aliases are expanded."""

    node_count: int
    character_count: int
    depth: int


def _make_error(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _StringLoader(yaml.BaseLoader):
    """Replaces YAML's implicit typing, which reads 5e-4 as a string and 4.10 as 4.1, and limits the input's size."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, _Size] = {}
        self._depth = self._node_count = self._character_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        node_count, character_count = self._node_count, self._character_count
        self._depth += 1
        self._check_limits(self._depth, mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            if node not in self._sizes:
                raise _make_error("an alias refers to a value that contains it", mark)
            self._node_count += self._sizes[node].node_count
            self._character_count += self._sizes[node].character_count
        else:
            self._node_count += 1
            self._character_count += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            depth = 1 + max((self._sizes[child].depth for child in _list_children(node)), default=0)
            self._sizes[node] = _Size(self._node_count - node_count, self._character_count - character_count, depth)
        self._check_limits(self._depth + self._sizes[node].depth, mark)
        return node

    def _check_limits(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise _make_error(f"values are nested more than {MAX_DEPTH} levels deep", mark)
        if self._node_count > MAX_NODES or self._character_count > MAX_FILE_BYTES:
            limits = f"{MAX_NODES:,} values or {MAX_FILE_BYTES:,} characters"
            raise _make_error(f"there are more than {limits}, with aliases expanded", mark)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        inherited: dict[str, Any] = {}
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = key_node.value, self.construct_object(value_node, deep=True)
            if not isinstance(key_node, yaml.ScalarNode):
                raise _make_error("a key should be a name, not a list or a mapping", key_node.start_mark)
            if key == "<<":  # YAML's merge key
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise _make_error("<< should be followed by a mapping or its alias", key_node.start_mark)
                    inherited = base | inherited
            elif mapping.setdefault(key, value) != value:
                raise _make_error(
                    f"the key {abbreviate(key)} is given twice, with different values", key_node.start_mark
                )
        return inherited | mapping


def _list_children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def parse_yaml(document: str | bytes, origin: str) -> Any:
    """The strings, lists and dicts of `document`. A ConfigError names it as `origin`."""
    if len(document) > MAX_FILE_BYTES:
        raise ConfigError(f"{origin} is too large. The limit is {MAX_FILE_BYTES:,} bytes.")
    try:
        return yaml.load(document, _StringLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        context = f" {error.context}" if error.context else ""
        text = getattr(error.problem_mark, "buffer", None) or ""
        hint = " Replace the non-breaking spaces (U+00A0) with ordinary ones." if "\xa0" in text else ""
        raise ConfigError(f"{origin}{line}: {error.problem}{context}.{hint}") from None
    except yaml.YAMLError, ValueError, OverflowError:  # the last two are from escapes such as "\U99999999"
        raise ConfigError(f"{origin} is not UTF-8 text, or contains an invalid character.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in the YAML file at `path`."""
    with path.open("rb") as file:
        values = parse_yaml(file.read(MAX_FILE_BYTES + 1), str(path))
    if not isinstance(values, dict):
        raise ConfigError(f"{path} should hold lines of the form `key: value`.")
    return values
