"""Weights & Biases, with the real client in its offline mode."""

import json
import signal
import sys

import pytest

import graphmarl
from graphmarl.tracking.run_directory import Run
from tests.helpers import get_tiny_settings, train_until

wandb = pytest.importorskip("wandb")

SETTINGS = get_tiny_settings("qmix") | {"use_wandb": True, "wandb_team": "lab", "wandb_project": "marl", "threads": 1}
BLOCK_BYTES, HEADER_BYTES = 32_768, 7


@pytest.fixture(autouse=True)
def _isolate_wandb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    yield
    wandb.teardown()


def read_records(run):
    """Parse W&B's transaction log: a 7-byte file header, then protobuf records in LevelDB's log format."""
    (path,) = run.folder.glob("wandb/offline-run-*/*.wandb")
    contents, offset, payload, records = path.read_bytes(), HEADER_BYTES, b"", []
    while offset < len(contents):
        if (padding := -offset % BLOCK_BYTES) and padding < HEADER_BYTES:
            offset += padding
        size, chunk_type = int.from_bytes(contents[offset + 4 : offset + 6], "little"), contents[offset + 6]
        payload += contents[offset + HEADER_BYTES : (offset := offset + HEADER_BYTES + size)]
        if chunk_type in (1, 4):  # a whole record, or its last chunk
            records.append(wandb.proto.wandb_internal_pb2.Record.FromString(payload))
            payload = b""
    return records


def test_a_resumed_run_is_mirrored_with_each_point_once_and_no_password(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["graphmarl", "-m", "mongodb://me:hunter2@127.0.0.1:1/db"])
    with pytest.raises(KeyboardInterrupt):
        train_until(300, signal.SIGTERM, "qmix", "sc2sim", SETTINGS | {"wandb_save_model": True})
    run = graphmarl.resume(Run.find(1), quiet=True)
    records = read_records(run)
    header = next(record.run for record in records if record.HasField("run"))
    assert (header.entity, header.project, header.run_id) == ("lab", "marl", run.record["meta"]["graphmarl"]["uid"])
    assert header.run_group.startswith("qmix_sc2sim_3m_")
    assert {item.key: json.loads(item.value_json) for item in header.config.update}.items() >= run.config.items()

    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
        for record in records
        if record.HasField("history")
    ]
    for name, curve in run.metrics.items():
        expected = list(zip(curve["steps"], curve["values"], strict=True))
        assert [(row["_step"], row[name]) for row in rows if name in row] == expected
    saved_files = [file.path for record in records for file in record.files.files]
    assert str(run.weights.relative_to(run.folder)) in saved_files
    assert not [file for file in run.folder.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


def test_training_continues_if_the_client_cannot_start():
    run = graphmarl.train("qmix", "sc2sim", SETTINGS | {"wandb_project": "in/valid", "t_max": 1}, quiet=True)
    assert (run.status, "Weights & Biases could not start" in (run.folder / "cout.txt").read_text()) == (
        "COMPLETED",
        True,
    )
