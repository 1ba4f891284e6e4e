"""The database, against a real mongod on loopback."""

import importlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from datetime import datetime

import pymongo
import pytest

import graphmarl
from graphmarl.cli.main import main
from graphmarl.errors import ConfigError
from graphmarl.tracking import sacred_run
from graphmarl.tracking.mongo import mirror, upload
from graphmarl.tracking.mongo.connection import DatabaseError, open_database
from graphmarl.tracking.mongo.reader import list_database_runs
from graphmarl.tracking.run_directory import Run
from graphmarl.tracking.writer import RunWriter
from graphmarl.training.trainer import Trainer
from tests.helpers import CHECKOUT, get_tiny_settings, train_until, wait_until

PASSWORD = "s3cret-hunter2"


class Server:
    def __init__(self, directory):
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            self.directory, self.port = directory, listener.getsockname()[1]
        self.address, self.process = f"127.0.0.1:{self.port}", None

    def start(self):
        if not self.process:
            options = ["--dbpath", self.directory, "--port", str(self.port), "--bind_ip", "127.0.0.1", "--nounixsocket"]
            self.process = subprocess.Popen(["mongod", *options], stdout=subprocess.DEVNULL)
            with pymongo.MongoClient(self.address, serverSelectionTimeoutMS=60_000) as client:
                client.admin.command("ping")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    if not shutil.which("mongod"):
        (pytest.fail if os.environ.get("GRAPHMARL_TESTS_NEED_MONGOD") else pytest.skip)("there is no mongod on PATH")
    server = Server(tmp_path_factory.mktemp("mongod"))
    yield server
    server.kill()


@pytest.fixture
def server(shared_server, monkeypatch, tmp_path):
    shared_server.start()
    shared_server.url = f"mongodb://{shared_server.address}/{tmp_path.name}"
    monkeypatch.setattr(mirror, "UPLOAD_INTERVAL", 0.05)
    monkeypatch.chdir(tmp_path)
    return shared_server


@pytest.fixture
def database(server):
    with pymongo.MongoClient(server.url) as client:
        yield client.get_default_database()


def train(url=None, **overrides):
    return graphmarl.train("qmix", "sc2sim", get_tiny_settings("qmix") | overrides, quiet=True, mongo_url=url)


def get_points(run):
    return {name: (curve["steps"], curve["values"]) for name, curve in run.metrics.items()}


def assert_mirrored(database, *runs):
    def summarize_run(run):
        return (
            run.record["meta"]["graphmarl"]["uid"],
            run.record["status"],
            run.record.get("result"),
            run.config,
            get_points(run),
        )

    assert list(map(summarize_run, list_database_runs(database))) == list(map(summarize_run, runs))


def read_output(run):
    return (run.folder / "cout.txt").read_text()


def test_a_run_is_mirrored_in_sacreds_layout(server, database, monkeypatch):
    monkeypatch.setenv("GRAPHMARL_MONGO_URL", server.url)
    run = train(name="$where.é")
    assert_mirrored(database, run)
    entry = database.runs.find_one()
    assert (entry["_id"], entry["captured_out"], type(entry["stop_time"])) == (1, read_output(run), datetime)
    assert {link["id"] for link in entry["info"]["metrics"]} == {
        str(document["_id"]) for document in database.metrics.find()
    }
    assert "run_id_1_name_1" in database.metrics.index_information()


def test_the_mirror_has_every_field_that_sacreds_own_observer_writes(server, database):
    def get_fields(document):
        return {(name, type(value)) for name, value in document.items() if name != "result"}

    oracle_database = database.client[f"{database.name}_sacred"]
    experiment = sacred_run.Experiment("oracle", interactive=True, save_git_info=False)
    observer = importlib.import_module("sacred.observers").MongoObserver
    experiment.observers.append(observer(client=database.client, db_name=oracle_database.name))
    experiment.main(lambda _run: _run.log_scalar("loss", 0.5, 10))
    experiment.run(options={"--capture": "no"})
    train(server.url)
    for collection in ("runs", "metrics"):
        assert get_fields(oracle_database[collection].find_one()) <= get_fields(database[collection].find_one())
    actual, expected = database.runs.find_one(), oracle_database.runs.find_one()
    assert actual["format"] == expected["format"]
    assert get_fields(actual["info"]["metrics"][0]) == get_fields(expected["info"]["metrics"][0])


def test_the_database_catches_up_after_being_down_at_the_start_and_killed_midway(server, database, monkeypatch):
    run, run_iteration = Run.find, Trainer.run_iteration
    server.kill()

    def output_contains(arguments, times):
        return wait_until(lambda: read_output(run(1)).count(arguments) == times)

    events = [
        lambda: (output_contains("cannot be reached", 1), server.start(), output_contains("caught up", 1)),
        lambda: [wait_until(lambda: database.metrics.count_documents({})), server.kill() or True],
        lambda: (output_contains("cannot be reached", 2),),
        lambda: (server.start(), output_contains("caught up", 2)),
    ]

    def advance_with_events(trainer):
        assert False not in (events.pop(0)() if events else ())
        return run_iteration(trainer)

    monkeypatch.setattr(Trainer, "run_iteration", advance_with_events)
    assert_mirrored(database, train(server.url))
    assert not events


def test_an_unresponsive_database_blocks_neither_training_nor_exit_and_sync_uploads_the_rest(
    server, database, monkeypatch
):
    monkeypatch.setattr(mirror, "FINAL_UPLOAD_TIMEOUT", 0.1)
    server.process.send_signal(signal.SIGSTOP)
    try:
        run = train(server.url + "?serverSelectionTimeoutMS=600000&connectTimeoutMS=600000")
        assert (run.status, "graphmarl sync" in read_output(run)) == ("COMPLETED", True)
        assert [thread.daemon for thread in threading.enumerate() if "_run_upload_loop" in thread.name] == [True]
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert wait_until(lambda: not any("_run_upload_loop" in thread.name for thread in threading.enumerate()))
    assert main(["sync", "-m", server.url]) == 0
    assert_mirrored(database, run)


def test_sync_is_safe_to_repeat_and_numbers_runs_as_sacred_does(server, database, capsys, tmp_path):
    database.runs.insert_many([{"_id": 7, "status": "FAILED"}, {"_id": "text", "status": "FAILED"}])
    runs = [train(), train(local_results_path="results/elsewhere")]
    runs.append(Run(shutil.copytree(CHECKOUT / "tests/data/format_1/1", tmp_path / "results/sacred/2")))
    for message in ("3 uploaded", "3 up to date"):
        assert main(["sync", "-m", f"{server.address}:{database.name}"]) == 0
        assert message in capsys.readouterr().out
    assert database.runs.distinct("_id") == [7, 8, 9, 10, "text"]
    assert main(["runs", "--json", "-m", server.url]) == 0
    assert [row["status"] for row in json.loads(capsys.readouterr().out)] == ["FAILED", *["COMPLETED"] * 3, "FAILED"]
    database.runs.delete_many({"status": "FAILED"})
    assert_mirrored(database, runs[1], runs[0], runs[2])


def test_a_partial_record_is_never_shown_as_complete(server, database):
    run = train()
    database.create_collection("metrics", validator={"name": {"$ne": "loss"}})
    with pytest.raises(DatabaseError, match="refused"):
        upload.RunUploader(database, run).upload_changes()
    assert (database.runs.find_one()["status"], database.metrics.count_documents({}) > 0) == ("RUNNING", True)


def test_a_resumed_run_is_one_record_with_each_step_once(server, database, monkeypatch):
    monkeypatch.setenv("GRAPHMARL_MONGO_URL", server.url)
    with pytest.raises(KeyboardInterrupt):
        train_until(450, signal.SIGTERM, "qmix", "sc2sim", get_tiny_settings("qmix"))
    assert_mirrored(database, run := Run.find(1))
    shutil.rmtree(max(run.resume_directory.glob("[0-9]*"), key=os.path.getmtime))  # so that it goes back to step 0
    assert_mirrored(database, graphmarl.resume(run, quiet=True))


def test_huge_output_long_curves_and_values_that_are_not_finite_all_fit(server, database):
    run = train()
    writer = RunWriter(run)
    writer.print("x" * 17_000_000)
    writer.log(1, {"dotted.name": float("nan")})
    with (run.folder / "metrics.jsonl").open("a") as log:
        log.writelines(
            f'{{"step": {2**31 + index}, "time": "2027-01-01", "metrics": {{"long": 0.5}}}}\n'
            for index in range(400_000)
        )
    upload.RunUploader(database, run).upload_changes()
    assert_mirrored(database, run)
    assert len(database.runs.find_one()["captured_out"]) == upload.OUTPUT_TAIL_BYTES


@pytest.mark.parametrize("right_password", [True, False])
def test_no_password_reaches_a_file_a_log_or_the_database(server, database, tmp_path, capfd, right_password):
    database.command("createUser", "me", pwd=PASSWORD if right_password else "other", roles=["readWrite"])
    url = server.url.replace("//", f"//me:{PASSWORD}@")
    assert main(["--config=iql", "--env-config=sc2sim", "-m", url, "with", "t_max=100"]) == 0
    assert main(["sync", "-m", url]) == (0 if right_password else 1)
    assert ("AuthenticationFailed" in (printed := "".join(capfd.readouterr()))) != right_password
    assert database.runs.count_documents({}) == right_password
    assert PASSWORD not in printed + str(list(database.runs.find()))
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    "arguments",
    [
        f"-m mongodb://me:{PASSWORD}@x@127.0.0.1:1/db",
        f"-m mongodb://me:1/{PASSWORD}@127.0.0.1:1/db",
        f"-m mongodb://me:{PASSWORD}",
        f"-m me:{PASSWORD}@127.0.0.1:1",
        f"-m mongodb://127.0.0.1:1/db?{PASSWORD}=1",
        f"with db_url=mongodb://me:{PASSWORD}@127.0.0.1:1",
        f"db_url=mongodb://me:{PASSWORD}@127.0.0.1:1",
        f"with mongodb://me:{PASSWORD}@127.0.0.1:1/db",
    ],
)
def test_a_mistyped_address_is_rejected_without_being_quoted(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["--config=iql", "--env-config=sc2sim", *arguments.split()]) == 2
    assert PASSWORD not in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("url", "name"),
    [("lab", "lab"), ("127.0.0.1:1", "sacred"), ("127.0.0.1:1:lab", "lab"), ("mongodb://127.0.0.1:1", "sacred")],
)
def test_sacreds_short_addresses_name_the_database(url, name):
    assert open_database(url).name == name  # nothing is sent


def test_sync_needs_a_database():
    with pytest.raises(ConfigError, match="Set GRAPHMARL_MONGO_URL"):
        open_database("")


def test_a_report_from_the_database_equals_that_from_the_directories(server, tmp_path):
    for seed in (1, 2):
        train(server.url, seed=seed)
    for source, arguments in {
        "folders": [],
        "database": ["-m", server.url],
        "both": ["results", "-m", server.url],
    }.items():
        assert main(["report", *arguments, "--out", source]) == 0
    tables = {(tmp_path / source / "report.md").read_text() for source in ("folders", "database", "both")}
    assert len(tables) == 1
    assert "n=2" in tables.pop()
