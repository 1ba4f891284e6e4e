import json

import numpy as np
import pytest
import torch

from graphmarl.tracking.files import open_atomic
from graphmarl.tracking.run_directory import METRICS_LOG, Run
from graphmarl.tracking.writer import RunWriter


def test_metrics_are_stored_as_plain_valid_json(tmp_path):
    writer = RunWriter(Run(tmp_path))
    for step, value in enumerate([torch.tensor(1.5), np.float32(2), np.array(3), float("nan"), -float("inf")]):
        writer.log(np.int64(step), {"x": value})
    writer.export_sacred_files()
    assert json.loads((tmp_path / "info.json").read_bytes()) == {"x": [1.5, 2, 3, None, None], "x_T": [0, 1, 2, 3, 4]}


def test_a_half_written_line_does_not_hide_the_others(tmp_path):
    run = Run(tmp_path)
    RunWriter(run).log(5, {"x": 1})
    with (tmp_path / METRICS_LOG).open("a") as file:
        file.write('{"step": 6, "ti')
    assert run.metrics["x"]["steps"] == [5]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")

    def fail_midway():
        with open_atomic(path) as file:
            file.write(b"ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_midway()
    assert path.read_bytes() == b"old"


def test_two_writers_of_one_file_each_leave_it_complete(tmp_path):
    path = tmp_path / "file"
    with open_atomic(path) as first:
        first.write(b"first")
        with open_atomic(path) as second:
            second.write(b"the second")
        assert path.read_bytes() == b"the second"
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"first", [path])
