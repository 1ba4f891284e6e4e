import shlex
import shutil

import pytest

import graphmarl
from benchmarks.synthetic_runs import SIMULATOR, create_synthetic_run
from graphmarl.cli.main import main
from graphmarl.config.load import load_stored
from graphmarl.errors import ConfigError
from graphmarl.sweeps.executors import LocalExecutor
from graphmarl.sweeps.grid import Grid
from graphmarl.sweeps.job import GB
from graphmarl.sweeps.job_process import LaunchOptions
from graphmarl.sweeps.job_training import train_job
from graphmarl.sweeps.plan import PlanOptions, plan_jobs
from graphmarl.tracking.files import write_json
from graphmarl.tracking.identity import CodeVersion, Plugin
from graphmarl.training.metadata import build_metadata
from graphmarl.training.options import RunOptions
from graphmarl.training.resources import MemoryBytes
from tests.helpers import CHECKOUT
from tests.training.plugin_fixtures import MIXER_PLUGIN, load_plugins  # noqa: F401


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SC2PATH", str(tmp_path))


def plan_sweep(sweep="smoke", options=None, **overrides):
    return plan_jobs(Grid.load(str(sweep), overrides), options or PlanOptions())


def store_finished_run(job, environment=SIMULATOR, without=None, metadata=None, status="COMPLETED"):
    config = {key: value for key, value in job.config.items() if key != without}
    run = create_synthetic_run(job.output_directory, config, {"test_return_mean": [0.0] * 13}, environment, status)
    record = run.record
    record["meta"]["graphmarl"] |= build_metadata(load_stored(config), (), None) | (metadata or {})
    write_json(run.folder / "run.json", record)


def test_the_papers_sweeps_have_their_protocols_and_go_seed_by_seed():
    smac_jobs, formation_jobs = plan_sweep("graphcomm_table1"), plan_sweep("sga_tables")
    assert [job.config["seed"] for job in smac_jobs] == [seed for seed in range(1, 11) for _ in range(54)]
    assert {(job.config["t_max"], job.config["test_nepisode"]) for job in smac_jobs} == {(2_050_000, 32)}
    assert len({(job.config["env_args"]["scenario"], job.config["t_max"]) for job in formation_jobs}) == 4
    assert (len({job.output_directory for job in smac_jobs}), len({job.experiment_name for job in formation_jobs})) == (
        540,
        12,
    )


def test_one_run_spelled_twice_is_one_job():
    assert len(plan_sweep(config="qmix,QMIX", lr="5e-4, 0.0005", seed="1,1..2,02")) == 2


def test_a_sweep_file_finds_configs_beside_it_whatever_its_line_ends(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "mine.yaml").write_text("mixer: vdn")
    lines = ["\ufeffconfig: [mine.yaml, IQL]", "env_config: sc2sim", "env_args:", "  map_name: [3m, 8m]", "t_max: 1e3"]
    (tmp_path / "lab" / "grid.yaml").write_bytes("\r\n".join(lines).encode())
    assert list(map(str, plan_sweep("lab/grid.yaml"))) == [
        f"{a} {b} seed 1" for a in ("mine", "iql") for b in ("3m", "8m")
    ]


def test_a_run_is_found_again_unless_its_settings_or_the_rules_differ():
    first, second, third = plan_sweep(config="qmix")
    store_finished_run(first, without="double_q")  # as from a release before that key
    store_finished_run(second)
    second.output_directory.rename(second.output_directory.with_name("renamed"))
    stale = third.output_directory.with_name("stale")
    store_finished_run(third, SIMULATOR | {"rules_version": 0})
    third.output_directory.rename(stale)
    assert [job.is_done for job in plan_sweep(config="qmix", threads="2")] == [True, True, False]
    assert not any(job.is_done for job in plan_sweep(config="qmix", lr="1e-3"))


def test_an_archived_run_is_not_trained_again(tmp_path):
    store_finished_run(plan_sweep()[0])
    assert main(["report", "smoke", "--archive"]) == 0
    (tmp_path / "results" / "smoke" / "runs").rename(tmp_path / "gone")
    assert [job.is_done for job in plan_sweep()] == [True] + [False] * 5


def test_each_line_of_a_dry_run_is_one_run(capsys, tmp_path):
    label = "a,b 'c' $(d)"
    assert main(["sweep", "smoke", "--dry-run", "--config=vdn", "with", "seed=4,9", f'label=["{label}"]']) == 0
    lines = capsys.readouterr().out.splitlines()
    assert not list(tmp_path.iterdir())
    for line, seed in zip(lines, (4, 9), strict=True):
        arguments = shlex.split(line)
        (job,) = plan_sweep(**dict(word.split("=", 1) for word in arguments[arguments.index("with") + 1 :]))
        assert (job.config["name"], job.config["seed"], job.config["label"]) == ("vdn", seed, label)


def test_jobs_are_limited_by_cores_and_memory(monkeypatch):
    job, *_ = plan_sweep(threads="2")
    monkeypatch.setattr("graphmarl.sweeps.executors.get_core_count", lambda: 6)
    for available, job_limit in ((100 * GB, 3), (2 * job.memory_bytes, 2)):
        monkeypatch.setattr("graphmarl.sweeps.executors.get_memory", lambda: MemoryBytes(100 * GB, available))  # noqa: B023
        executor = LocalExecutor(LaunchOptions((), "", 1), None)
        assert [executor.has_capacity(job, [job] * count) for count in (job_limit - 1, job_limit)] == [True, False]


def test_published_runs_count_only_with_the_flag(tmp_path, capsys):
    published = "results/graphcomm_table1/published"
    (tmp_path / published).mkdir(parents=True)
    shutil.copy(CHECKOUT / published / "archive.jsonl", tmp_path / published)
    command = "sweep graphcomm_table1 --dry-run --config=graphcomm,qmix with env_args.map_name=MMM2 seed=1..3,99"
    assert main(command.split()) == 0
    assert len(capsys.readouterr().out.splitlines()) == 8
    assert main([*command.split(), "--published"]) == 0
    output = capsys.readouterr()
    assert [line.count("seed=99") for line in output.out.splitlines()] == [1, 1]
    assert "6 of the finished runs are published" in output.err


def test_a_run_of_other_code_is_trained_again_unless_code_versions_are_pooled(capsys):
    job, *_ = plan_sweep()
    store_finished_run(job, metadata=CodeVersion("other", "0.3.0").to_metadata())
    replanned, *_ = plan_sweep()
    assert (replanned.is_done, replanned.output_directory != job.output_directory) == (False, True)
    assert plan_sweep(options=PlanOptions(pool_code_versions=True))[0].is_done
    assert main(["sweep", "smoke", "--dry-run"]) == 0
    assert "1 runs were trained before with other code" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("version", "is_resumed"),
    [
        (CodeVersion(None, "0.2.0"), True),
        (CodeVersion("other", "0.2.9"), True),
        (CodeVersion("other", "0.2.9", (Plugin("patch", "1"),)), False),
        (CodeVersion("other", graphmarl.__version__), False),
    ],
)
def test_an_unfinished_run_is_resumed_after_an_upgrade_but_not_after_an_edit(version, is_resumed):
    job, *_ = plan_sweep()
    store_finished_run(job, metadata=version.to_metadata(), status="INTERRUPTED")
    assert (plan_sweep()[0].output_directory == job.output_directory) == is_resumed


def test_a_job_is_trained_again_after_an_edit_to_its_plugin(load_plugins):  # noqa: F811
    def plan_job(source):
        options = PlanOptions(load_plugins(mine=source))
        return plan_sweep(options=options, config="vdn", mixer="scaled", t_max="1", test_nepisode="1")[0]

    train_job(job := plan_job(MIXER_PLUGIN), RunOptions(quiet=True))
    assert [plugin["name"] for plugin in job.run.record["meta"]["graphmarl"]["code"]["plugins"]] == ["mine"]
    assert plan_job(f"# A comment.\n{MIXER_PLUGIN}").is_done
    assert not plan_job(MIXER_PLUGIN.replace("2 *", "3 *")).is_done


def plan_first_job(map_name):
    return plan_sweep(**{"env_args.map_name": map_name}, config="qmix", t_max="1", test_nepisode="1")[0]


def test_a_scenario_is_matched_by_its_contents(tmp_path):
    (tmp_path / "a.yaml").write_text("allies: [[marine, 2, 9, 16]]\nenemies: [[marine, 2, 23, 16]]")
    (tmp_path / "b.yaml").write_text("# A copy.\nenemies: [[marine, 2, 23, 16]]\nallies: [[marine, 2, 9, 16]]")
    train_job(plan_first_job("a.yaml"), RunOptions(quiet=True))
    assert all(plan_first_job(name).is_done for name in ("./a.yaml", "b.yaml"))
    (tmp_path / "a.yaml").write_text("allies: [[marine, 3, 9, 16]]\nenemies: [[marine, 2, 23, 16]]")
    assert not plan_first_job("a.yaml").is_done


def test_a_corrupt_run_is_left_in_place_and_its_job_starts_afresh():
    job, *_ = plan_sweep()
    store_finished_run(job)
    (job.run.folder / "config.json").write_text("{}")
    replanned, *_ = plan_sweep()
    assert (replanned.is_done, replanned.run.folder.exists(), job.run.folder.exists()) == (False, False, True)


def test_a_job_is_rejected_if_its_scenario_changes_after_planning(tmp_path):
    (tmp_path / "a.yaml").write_text("allies: [[marine, 2, 9, 16]]\nenemies: [[marine, 2, 23, 16]]")
    job = plan_first_job("a.yaml")
    (tmp_path / "a.yaml").write_text("allies: [[marine, 3, 9, 16]]\nenemies: [[marine, 2, 23, 16]]")
    with pytest.raises(ConfigError, match="changed since the sweep started"):
        train_job(job, RunOptions())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("smok", "Did you mean 'smoke'"),
        ("smoke with lr=1e-3,fast", "lr='fast'"),
        ("smoke with seeds=1..3", "Did you mean 'seed'"),
        ("smoke with seed=3..1", "is not a valid range"),
        ("smoke with seed=1,x", "seed='x'"),
        ("smoke with seed=none", "needs its seeds"),
        ("smoke with seed=[]", "empty list"),
        ("smoke with seed=1..19999", "The limit is 20,000"),
        ("smoke --jobs=0", "--jobs should"),
        ("smoke --memory=99999", "more than this machine has"),
        ("smoke --env-config=sc2", "install_sc2.sh"),
        ("smoke -m mongodb://me:pass/word@host", "cannot be read. Write mongodb://host:port/database, with any user"),
    ],
)
def test_an_invalid_sweep_is_rejected_before_any_run(arguments, message, capsys, tmp_path):
    assert main(["sweep", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
