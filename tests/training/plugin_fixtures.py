"""A fixture that imports plugins from source text, and removes them afterwards."""

import sys

import pytest

from graphmarl.registry import MIXERS
from graphmarl.training.plugins import import_plugins

MIXER_PLUGIN = """
from graphmarl.modules.mixers.vdn import VDNMixer
from graphmarl.registry import MIXERS

@MIXERS.register("scaled")
class ScaledMixer(VDNMixer):
    def forward(self, *arguments):
        return 2 * super().forward(*arguments)
"""


@pytest.fixture
def load_plugins(tmp_path, monkeypatch):
    """`load_plugins(name=source, ...)` replaces the plugins of the previous call, and imports the last one."""
    builtin_mixers, names = dict(MIXERS._parts), set()
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_plugins():
        monkeypatch.setattr(MIXERS, "_parts", dict(builtin_mixers))
        while names:
            sys.modules.pop(names.pop(), None)

    def load_plugins(**sources):
        unload_plugins()
        names.update(sources)
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        sys.path_importer_cache.pop(str(tmp_path), None)
        return import_plugins([tmp_path / f"{name}.py" for name in sources][-1:])

    yield load_plugins
    unload_plugins()
