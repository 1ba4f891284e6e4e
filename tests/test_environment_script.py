import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import CHECKOUT

# This Python, reporting the last version that is too old.
OLD_PYTHON = '#!/bin/sh\nexec "$REAL_PYTHON" -c "import sys; sys.version_info = (3, 13, 9); $2"\n'


@pytest.mark.parametrize(
    ("old", "advice"), [(["python"], "PYTHON=python3.14"), ([".venv/bin/python", ".venv/bin/pip"], "Delete")]
)
def test_an_old_python_is_refused_before_anything_is_installed(tmp_path, old, advice):
    shutil.copytree(CHECKOUT / "scripts", tmp_path / "scripts")
    shutil.copy(CHECKOUT / "run.sh", tmp_path)
    for name in old:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(OLD_PYTHON)
        (tmp_path / name).chmod(0o755)
    before = set(tmp_path.rglob("*"))
    environment = os.environ | {"PYTHON": str(tmp_path / "python"), "REAL_PYTHON": sys.executable}
    done = subprocess.run([tmp_path / "run.sh"], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "needs Python 3.14" in done.stderr
    assert advice in done.stderr
    assert set(tmp_path.rglob("*")) == before
