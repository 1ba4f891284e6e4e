from benchmarks import records
from benchmarks.fidelity import learning
from benchmarks.synthetic_runs import create_synthetic_run
from graphmarl.config.load import load_config
from graphmarl.training.runtime import resolve_config
from tests.helpers import CHECKOUT


def rows(directory):
    return list(learning.report(directory))[2:]


def test_only_default_qmix_runs_are_compared_with_the_real_games():
    assert not rows(CHECKOUT / "results" / "tuned")
    assert len(rows(CHECKOUT / "results" / "qmix_curves")) == 6


def test_a_maps_runs_share_a_row_as_far_as_each_got_and_misses_are_marked(tmp_path):
    for seed, tests, win_rate in ((2, 56, 0.6), (1, 31, 0.1)):
        config = resolve_config(load_config("qmix", "sc2sim", {"env_args.map_name": "3s5z", "seed": seed})).as_dict()
        create_synthetic_run(tmp_path, config, {"test_battle_won_mean": [win_rate] * tests})
    assert rows(tmp_path) == [
        "| `3s5z` | 250,000 | **0.10**, 0.60 | 0.38 (0.17 to 0.61) |",
        "| `3s5z` | 500,000 | 0.60 | 0.68 (0.57 to 0.81) |",
    ]


def test_the_records_benchmark_finds_the_methods_that_it_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(records, "STEPS", 1)
    (line,) = records.report()
    assert "checkpoints" in line
    assert "logging" in line
