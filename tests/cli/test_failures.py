import io
import sys

import numpy as np
import pytest
import torch

from graphmarl.cli.failures import call_command
from graphmarl.cli.main import main
from graphmarl.tracking.mongo.connection import open_database
from graphmarl.tracking.summary import format_duration

TRAIN = ["--config=iql", "--env-config=sc2sim"]


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "mongodb://u:my secret@127.0.0.1/db"],
        ["report", "MongoDB+srv://u:secret"],
        ["report", "u:my secret@127.0.0.1:1"],
        ["runs", "mongodb://u:my", "secret@127.0.0.1/db"],
        ["sync", "results", "-m", "mongodb://u:my", "secret@127.0.0.1:1/db"],
        ["evaluate", "1", "--episodes", "mongodb://u:a@b\nsecret@127.0.0.1/db"],
        ["resume", "1", "--mongodb=mongodb://u:my secret@127.0.0.1/db"],
        ["sweep", "mongodb://u:my/secret@127.0.0.1/db"],
        [*TRAIN, "with", "label=mongodb://u:secret@127.0.0.1/db"],
        [*TRAIN, "with", "recipe.yaml"],
    ],
)
def test_a_password_in_the_wrong_argument_is_neither_printed_nor_stored(arguments, tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text("lr: mongodb://u:my secret@127.0.0.1/db")
    assert main(arguments) == 2
    assert "secret" not in "".join(capsys.readouterr())
    assert [path.name for path in tmp_path.iterdir()] == ["recipe.yaml"]


def test_an_at_sign_is_accepted_where_it_is_no_password(capsys):
    assert (
        main([*TRAIN, "-m", "mongodb://127.0.0.1:1/db", "-c", "to: me@lab", "print_config", "with", "label=me@lab"])
        == 0
    )
    assert open_database("mongodb://127.0.0.1:1/lab?appName=@x@").name == "lab"  # nothing is sent


def allocate_and_fail_in_cleanup(size):
    try:
        np.empty(size)
    finally:
        raise ValueError("I/O operation on closed file")


@pytest.mark.parametrize("allocate", [np.empty, torch.empty, allocate_and_fail_in_cleanup])
def test_a_failed_allocation_gives_one_message(allocate, capsys):
    assert call_command(lambda: allocate(2**58)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "Out of memory. Lower batch_size_run" in line


def test_output_survives_an_ascii_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main([*TRAIN, "print_config", "with", "label=±".encode().decode("ascii", "surrogateescape")]) == 0
    assert "label: ±".encode() in stream.buffer.getvalue()


@pytest.mark.parametrize(("source", "message"), [("def (", "SyntaxError"), ("\n1 / 0", "broken.py, line 2")])
def test_a_plugin_that_fails_to_import_gives_its_error_and_line(source, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "broken.py").write_text(source)
    assert main([*TRAIN, "--plugin", "broken"]) == 2
    assert message in capsys.readouterr().err


def test_any_duration_can_be_formatted():
    assert [format_duration(seconds) for seconds in (61.4, 1e18)] == ["0:01:01", "over 100 years"]
