import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmarl.errors import ConfigError
from graphmarl.sweeps.grid import Grid
from graphmarl.yaml_loader import MAX_DEPTH, parse_yaml
from tests.config.helpers import load_values, write_config


def chain_aliases(length, template):
    """A list of `length` anchors, each of which refers to the previous one at every @ of `template`."""
    anchors = [f"&a{index + 1} {template.replace('@', f'*a{index} ')}" for index in range(length)]
    return f"[&a0 x, {', '.join(anchors)}]"


OVERSIZED = {
    "exponential list": (chain_aliases(12, "[@, @, @, @, @, @]"), "with aliases expanded"),
    "exponential mapping": (chain_aliases(25, "{a: @, b: @}"), "with aliases expanded"),
    "long aliased string": (f"[&a {'x' * 10_000}{', *a' * 200}]", "with aliases expanded"),
    "deep list": ("[" * 2000 + "]" * 2000, "nested more than 32"),
    "deep mapping": ("{a: " * 100 + "}" * 100, "nested more than 32"),
    "deep through aliases": (chain_aliases(100, "[@]"), "nested more than 32"),
    "recursive": ("&a [*a]", "refers to a value that contains it"),
    "list as key": ("{[a]: b}", "a key should be a name"),
    "invalid escape": (r'["\U99999999"]', "invalid character"),
}
READERS = {
    "algorithm": lambda path, text: load_values(path),
    "environment": lambda path, text: load_values(env_config=path),
    "recipe": lambda path, text: load_values(recipes=[path]),
    "scenario": lambda path, text: load_values(**{"env_args.map_name": path}),
    "sweep": lambda path, text: Grid.load(str(path), {}),
    "command line": lambda path, text: load_values("graphcomm", relations=text),
}


@pytest.mark.parametrize(("text", "message"), OVERSIZED.values(), ids=OVERSIZED)
def test_input_past_a_limit_is_rejected(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_yaml(text, "the input")


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_reader_has_the_limits(tmp_path, read):
    text, message = OVERSIZED["exponential list"]
    with pytest.raises(ConfigError, match=message):
        read(write_config(tmp_path, f"label: {text}"), text)


def test_input_at_the_depth_limit_is_accepted():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert parse_yaml(text, "the input") == yaml.safe_load(text)
    with pytest.raises(ConfigError, match="nested"):
        parse_yaml(f"[{text}]", "the input")


def test_merge_keys_have_pyyamls_precedence():
    text = "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {x: c, <<: [*a, *b]}"
    assert parse_yaml(text, "the input") == yaml.safe_load(text)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(st.text("ab 1.:"), lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner), max_leaves=8)
)
def test_a_document_with_aliases_is_parsed_to_the_value_that_was_dumped(value):
    assert parse_yaml(yaml.safe_dump([value, value]), "the input") == [value, value]
