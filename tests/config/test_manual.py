"""docs/configuration.md against the declared keys."""

import re

import pytest

from graphmarl.config.schema import RunSettings
from graphmarl.config.validation import iterate_components
from graphmarl.registry import ENVIRONMENTS
from tests.helpers import CHECKOUT

ENVIRONMENT_PAGES = {
    "sc2v2": "smacv2.md",
    "sc2v2sim": "smacv2.md",
    "gymma": "gymnasium.md",
    "pettingzoo": "pettingzoo.md",
}


def read_page(name):
    return (CHECKOUT / "docs" / name).read_text(encoding="utf-8")


def list_row_keys(text):
    return set(re.findall(r"^\| `([a-z_0-9]+)`", text, re.MULTILINE))


def list_builtin_components():
    return [entry for entry in iterate_components() if entry[2].__module__.startswith("graphmarl.")]


@pytest.fixture(scope="module")
def sections():
    """The page before its `env_args` section, and that section."""
    return read_page("configuration.md").split("\n## `env_args`")


def test_the_rows_are_exactly_the_declared_keys(sections):
    classes = [RunSettings, *(component.Settings for _, _, component in list_builtin_components())]
    assert list_row_keys(sections[0]) - {"print_config", "dialect"} == {
        key for cls in classes for key in cls.model_fields
    }


def test_every_component_is_named(sections):
    assert [name for _, name, _ in list_builtin_components() if f"`{name}`" not in sections[0]] == []


@pytest.mark.parametrize("env", ["sc2", "sc2sim", "formation", *ENVIRONMENT_PAGES])
def test_every_environment_key_has_a_row(sections, env):
    text = sections[1]
    if page := ENVIRONMENT_PAGES.get(env):
        assert f"]({page}" in text
        text += read_page(page)
    assert ENVIRONMENTS[env].Settings.model_fields.keys() - list_row_keys(text) <= {
        "pretrained_wrapper"
    }  # accepts no value
