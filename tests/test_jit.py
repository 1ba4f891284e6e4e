import os
import subprocess
import sys

from tests.helpers import CHECKOUT

KERNEL = """
from graphmarl.jit import kernel
from helpers.constant import value

@kernel
def answer():
    return value()

print(answer(), sum(answer.stats.cache_hits.values()))
"""


def test_compiled_code_is_cached_in_numba_cache_dir_until_a_helper_in_another_directory_changes(tmp_path):
    def run_script(value):
        (tmp_path / "helpers" / "constant.py").write_text(
            f"from graphmarl.jit import jit_inline\n@jit_inline\ndef value(): return {value}"
        )
        environment = os.environ | {"PYTHONPATH": str(CHECKOUT / "src"), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment, text=True).split()

    (tmp_path / "helpers").mkdir()
    (tmp_path / "script.py").write_text(KERNEL)
    assert [run_script(1), run_script(1), run_script(22)] == [["1", "0"], ["1", "1"], ["22", "0"]]
    assert {file.relative_to(tmp_path).parts[0] for file in tmp_path.rglob("*.nbi")} == {"cache"}
