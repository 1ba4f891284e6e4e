import shutil
import sys
import types
from pathlib import Path

import pytest

import graphmarl
from graphmarl.config.load import load_config
from graphmarl.modules.mixers.qmix import QMixer
from graphmarl.registry import MIXERS
from graphmarl.tracking import code_version
from graphmarl.tracking.identity import CodeVersion
from graphmarl.tracking.source_files import summarize_source
from graphmarl.training.metadata import build_metadata
from tests.training.plugin_fixtures import MIXER_PLUGIN, load_plugins  # noqa: F401

# ruff: noqa: F811 - the parameter `load_plugins` is the imported fixture

SOURCE = b"import os\nfrom . import a\ndef scale(x, factor=0):\n    return f'{x!r}', x * factor, None\n"


def compute_version(plugins=(), **overrides):
    return CodeVersion.from_metadata(build_metadata(load_config("qmix", "sc2sim", overrides), plugins, None))


@pytest.fixture
def append_to_builtin(tmp_path, monkeypatch):
    """Edit a copy of the package, which then stands for the installed one."""
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(graphmarl.__file__).parent, tmp_path / "graphmarl", ignore=ignore)
    monkeypatch.setattr(code_version, "_PACKAGE_DIRECTORY", package)

    def append_to_builtin(path, text):
        (package / path).parent.mkdir(exist_ok=True)
        with (package / path).open("a") as file:
            file.write(f"\n{text}\n")
        monkeypatch.setattr(code_version, "_imported_sources", {})  # as in a new process

    return append_to_builtin


def test_a_source_digest_is_the_same_on_every_python_version():
    assert summarize_source(SOURCE).digest == "eaf639cb3df12d22"  # from Python 3.14 and 3.15


def test_comments_docstrings_and_formatting_do_not_change_a_source_digest():
    formatted = b'''"""Doc."""\r\nimport os # c\r\nfrom . import (a,)\r\n\r\ndef scale(\r\n x, factor = 0x0):\r
\t"""Doc."""\r\n\treturn (f"{x!r}", (x*factor), None)\r\n'''
    assert summarize_source(formatted).digest == summarize_source(SOURCE).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"=0", b"=0.0"), (b"=0", b"=None"), (b"=0", b"=False"), (b"*", b"+"), (b" .", b" .."), (b"!r", b"")],
)
def test_any_other_edit_changes_a_source_digest(old, new):
    assert summarize_source(SOURCE.replace(old, new)).digest != summarize_source(SOURCE).digest


@pytest.mark.parametrize(
    ("path", "text", "is_changed"),
    [
        ("modules/mixers/qmix.py", "SCALE = 2", True),
        ("training/trainer.py", "SCALE = 2", True),
        ("envs/smac/data/scenarios.yaml", "extra: 1", True),
        ("modules/mixers/qmix.py", "# A comment.", False),
        ("envs/smac/data/scenarios.yaml", "# A comment.", False),
        ("modules/mixers/qatten.py", "SCALE = 2", False),
        ("modules/mixers/new_method.py", "SCALE = 2", False),
        ("registry.py", "SCALE = 2", False),
        ("reports/tables.py", "SCALE = 2", False),
        ("cli/main.py", "SCALE = 2", False),
    ],
)
def test_only_an_edit_to_code_that_the_run_uses_changes_its_version(append_to_builtin, path, text, is_changed):
    original = compute_version()
    append_to_builtin(path, text)
    assert (compute_version() != original) == is_changed


@pytest.mark.parametrize(
    "statement",
    [
        "from graphmarl.lazy import kernel",
        "from ...lazy.kernel import run",
        "resolve_name('graphmarl.lazy.kernel:run')",
        "import_module(f'graphmarl.lazy.{name}')",
    ],
)
def test_a_lazily_imported_module_is_covered(append_to_builtin, statement):
    append_to_builtin("lazy/__init__.py", "")
    append_to_builtin("lazy/kernel.py", "")
    append_to_builtin("modules/mixers/qmix.py", f"def load(name):\n    {statement}")
    assert "lazy/kernel.py" in compute_version().files


def test_a_local_module_that_a_builtin_module_imports_is_covered(append_to_builtin, load_plugins):
    load_plugins(my_layers="SCALE = 2")
    append_to_builtin("modules/mixers/qmix.py", "from my_layers import SCALE")
    assert [plugin.name for plugin in compute_version().used_plugins] == ["my_layers"]


def test_a_plugin_is_identified_by_its_code_and_its_local_imports(load_plugins):
    def compute_plugin_version(name="mine", source=MIXER_PLUGIN, constant=1):
        load_plugins(shared=f"VALUE = {constant}", **{name: f"def load():\n    import shared\n{source}"})
        return compute_version(mixer="scaled")

    original = compute_plugin_version()
    assert [(plugin.name, plugin.file) for plugin in original.used_plugins] == [("mine", "mine.py")]
    assert "modules/mixers/vdn.py" in original.files
    assert compute_plugin_version("renamed", f"# A comment.\n{MIXER_PLUGIN}") == original
    assert compute_plugin_version(source=MIXER_PLUGIN.replace("2 *", "3 *")) != original
    assert compute_plugin_version(constant=2) != original


def test_a_plugin_counts_unless_it_only_defines_unused_components(load_plugins):
    original = compute_version()
    version = compute_version(load_plugins(mine=MIXER_PLUGIN))
    assert (version, [plugin.name for plugin in version.plugins]) == (original, ["mine"])
    assert compute_version(load_plugins(mine="import torch\ntorch.get_default_dtype()")) != original


@pytest.mark.parametrize(
    "source",
    [
        "from graphmarl.modules.mixers import qmix\ncls = qmix.QMixer\ncls.forward = cls.forward",
        "def patch():\n    from graphmarl.training import trainer\n    setattr(trainer, 'MAX_TEST_ENVS', 1)",
        "import graphmarl.modules.mixers.qmix as m\ntype.__setattr__(m.QMixer, 'forward', lambda *_: 0)",
    ],
)
def test_a_monkeypatch_is_found_without_being_named(load_plugins, monkeypatch, source):
    monkeypatch.setattr(QMixer, "forward", QMixer.forward)
    load_plugins(patch=source)
    assert [plugin.name for plugin in compute_version().used_plugins] == ["patch"]


def test_an_edit_counts_only_once_the_plugin_is_imported_again(load_plugins, tmp_path):
    load_plugins(mine=MIXER_PLUGIN)
    original = compute_version(mixer="scaled")
    (tmp_path / "mine.py").write_text(MIXER_PLUGIN.replace("2 *", "3 *"))
    assert compute_version(mixer="scaled") == original


def test_a_component_without_a_source_file_is_identified_by_its_bytecode(load_plugins, monkeypatch):
    versions = []
    for factor in (2, 2, 3):
        load_plugins()
        monkeypatch.setitem(sys.modules, "notebook", notebook := types.ModuleType("notebook"))
        exec(MIXER_PLUGIN.replace("2 *", f"{factor} *"), vars(notebook))
        assert MIXERS["scaled"].__module__ == "notebook"
        versions.append(compute_version(mixer="scaled"))
    assert versions[0] == versions[1] != versions[2]
