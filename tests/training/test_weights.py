import os
import re

import pytest
import torch

import graphmarl
from graphmarl.config.load import load_config
from graphmarl.errors import ConfigError
from graphmarl.tracking.run_directory import find_checkpoints
from graphmarl.training.runtime import resolve_config
from graphmarl.training.trainer import Trainer
from graphmarl.training.weights import load_checkpoint_weights, read_checkpoint
from tests.helpers import assert_close

TINY = {"t_max": 400, "batch_size": 2, "batch_size_run": 2, "test_nepisode": 5, "seed": 1}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    saving = {"save_model": True, "save_model_interval": 250, "local_results_path": tmp_path_factory.mktemp("source")}
    return graphmarl.train("qmix", "sc2sim", TINY | saving, quiet=True)


@pytest.fixture
def load(source, tmp_path):
    def load(algorithm="qmix", **overrides):
        settings = TINY | {"checkpoint_path": source.folder, "evaluate": True, "local_results_path": tmp_path}
        return graphmarl.train(algorithm, "sc2sim", settings | overrides, quiet=True)

    return load


def test_evaluation_tests_once_and_trains_nothing(source, load):
    steps = sorted(find_checkpoints(source.folder / "checkpoints"))
    for path in (source.folder, source.weights, source.weights.parent, source.weights.parents[1]):
        run = load(checkpoint_path=path)
        assert (run.metrics["test_return_mean"]["steps"], "loss" in run.metrics, run.weights) == (
            steps[-1:],
            False,
            None,
        )
    assert load(load_step=steps[0]).metrics["test_return_mean"]["steps"] == steps[:1]


def test_online_and_target_networks_both_get_the_weights(source):
    config = resolve_config(load_config("qmix", "sc2sim", {"checkpoint_path": source.folder}))
    trainer, saved = Trainer(config), torch.load(source.weights, weights_only=True)
    load_checkpoint_weights(read_checkpoint(config), config, trainer)
    for networks in (trainer.learner.networks, trainer.learner.targets):
        assert_close(networks.state_dict(), saved["weights"], tolerance=0)


def test_training_continues_from_the_saved_step(source, load):
    run = load(evaluate=False, t_max=700, epsilon_anneal_time=400)
    assert run.metrics["test_return_mean"]["steps"][0] == int(source.weights.parent.name)
    assert (run.metrics["epsilon"]["values"], run.metrics["episode"]["values"][-1] < 20) == ([0.05], True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"checkpoint_path": ""}, "evaluate=True needs weights"),
        ({"checkpoint_path": "nowhere"}, "no saved weights in nowhere"),
        ({"checkpoint_path": __file__}, "is corrupt, or is not a graphmarl checkpoint"),
        ({"load_step": 3}, "no weights from load_step=3. It has "),
        ({"evaluate": False}, "Raise t_max"),
        ({"rnn_hidden_dim": 32}, "rnn_hidden_dim=64 (here 32)"),
        ({"algorithm": "graphcomm"}, "agent=rnn (here graphcomm)"),
        ({"env_args.map_name": "2s3z"}, "env_args.map_name=3m (here 2s3z)"),
        ({"save_replay": True}, "env=sc2sim has no replays"),
    ],
)
def test_weights_that_cannot_be_used_are_rejected(load, tmp_path, overrides, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(**overrides)
    assert not list(tmp_path.iterdir())


def test_a_truncated_file_is_rejected(source, load, tmp_path):
    (tmp_path / "cut.pt").write_bytes(source.weights.read_bytes()[:-100])
    with pytest.raises(ConfigError, match="corrupt"):
        load(checkpoint_path=tmp_path / "cut.pt")


def test_loading_runs_no_code(load, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"weights": DirectoryCreator()}, tmp_path / "weights.pt")
    with pytest.raises(ConfigError, match="not a graphmarl checkpoint"):
        load(checkpoint_path=tmp_path / "weights.pt")
    assert not (tmp_path / "made").exists()
