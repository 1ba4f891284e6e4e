import os

from graphmarl.tracking.archive import find_archived_runs
from graphmarl.tracking.run_directory import find_runs


def test_runs_are_found_although_a_checkpoint_is_removed_during_the_search(tmp_path, monkeypatch):
    checkpoint, scandir = tmp_path / "sacred" / "1" / "resume" / "500", os.scandir

    def removing(path):
        if os.fspath(path) == str(checkpoint):
            checkpoint.rmdir()
        return scandir(path)

    checkpoint.mkdir(parents=True)
    (tmp_path / "sacred" / "1" / "run.json").touch()
    monkeypatch.setattr(os, "scandir", removing)
    assert [run.id for run in find_runs(tmp_path)] == [1]
    checkpoint.mkdir()
    assert find_archived_runs(tmp_path) == []
