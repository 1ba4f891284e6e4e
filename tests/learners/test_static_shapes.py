"""Every built-in loss has no host synchronization and no data-dependent shape, and ignores filler rows."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from graphmarl.backends.cuda import batch_indices
from graphmarl.backends.steps import compute_gradients, evaluate_loss
from graphmarl.config.files import list_builtin_configs
from graphmarl.config.load import load_config
from graphmarl.data.batch import Batch
from graphmarl.data.table import EpisodeTable, Sample
from graphmarl.learners import actions
from graphmarl.learners.base import Schedule
from graphmarl.ops.dispatch import force_implementation
from graphmarl.registry import AGENTS, CRITICS, LEARNERS, MIXERS
from tests.config.helpers import write_values
from tests.helpers import INFO, add_agent_outputs, assert_close, make_learner, random_episode
from tests.learners.test_fork_learners import FORK_FILES

CASES = {name: (name, {}) for name in list_builtin_configs("algs")}
CASES["delayed graphcomm"] = "graphcomm", {"message_delay": 2, "td_lambda": 0.5}
CASES["non-shared MLP"] = "iql", {"agent": "mlp_ns"}
CASES |= {name: (values, {}) for name, values in FORK_FILES.items()}
CASES["EPyMARL IPPO"] = FORK_FILES["EPyMARL PPO"] | {"critic_type": "ac_critic"}, {}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request, tmp_path):
    return write_case(*request.param, tmp_path)


def write_case(algorithm, settings, directory):
    """Return the name or the path of the algorithm's file, and `settings`."""
    return write_values(directory, algorithm) if isinstance(algorithm, dict) else algorithm, settings


def run_updates(learner, updates, device):
    """Evaluate `updates` in order on one padded batch. Return each one's metrics and gradients."""
    rng = np.random.default_rng(0)
    episodes = add_agent_outputs(learner, [random_episode(rng, length) for length in (4, 3, 1)])
    table = EpisodeTable.from_episodes(episodes)
    shape, indices = batch_indices.encode_batch(Sample(episodes), table.first_rows, Schedule(0.5, 0.1), lr=0)
    decoded = batch_indices.decode_batch(torch.from_numpy(indices).to(device), shape)
    dense = {"obs": table.obs.to_dense().view(-1, INFO.n_agents, INFO.obs_size), "state": table.state.to_dense()}
    fields = {
        name: torch.as_tensor(rows).to(device)[decoded.record_indices] for name, rows in (table.fields | dense).items()
    }
    batch, results = Batch.from_fields(decoded.packing, fields, decoded.progress, decoded.epsilon), []
    for update in updates:
        with torch.set_grad_enabled(update.settings is not None):
            result = evaluate_loss(update.loss, batch, decoded.row_weight)
        batch = replace(batch, annotations=batch.annotations | result.outputs)
        results.append((result.metrics, compute_gradients(result, update) if update.settings else ()))
    return results


def test_losses_run_forward_and_backward_on_meta_tensors(case):
    algorithm, settings = case
    learner = make_learner(algorithm, **settings)
    originals = list(learner.backend.optimizers)
    root = torch.nn.ModuleList(update.loss for update in originals)
    meta_tensors = {id(buffer): buffer.to("meta") for buffer in root.buffers()}
    meta_tensors |= {
        id(tensor): torch.nn.Parameter(tensor.to("meta"), tensor.requires_grad) for tensor in root.parameters()
    }
    updates = copy.deepcopy(originals, meta_tensors)
    for update, (metrics, gradients) in zip(updates, run_updates(learner, updates, "meta"), strict=True):
        assert metrics.is_meta
        assert [gradient.shape for gradient in gradients] == [parameter.shape for parameter in update.parameters]


def test_filler_rows_change_neither_loss_nor_gradients(case, monkeypatch):
    algorithm, settings = case
    monkeypatch.setattr(actions.torch, "rand_like", lambda logits: torch.full_like(logits, 0.5))
    results = []
    for filler_count in (0, 6):
        monkeypatch.setattr(batch_indices, "round_up_to_bucket", lambda count, _, extra=filler_count: count + extra)
        learner = make_learner(algorithm, **settings)
        with force_implementation("reference"):
            results.append(run_updates(learner, list(learner.backend.optimizers), "cpu"))
    assert_close(*results)


@pytest.mark.parametrize("registry", [LEARNERS, AGENTS, MIXERS, CRITICS], ids=lambda registry: registry.role)
def test_the_cases_cover_every_built_in_component(registry, tmp_path):
    built_in = {name for name in registry if registry[name].__module__.startswith("graphmarl.")}
    cases = (write_case(*case, tmp_path) for case in CASES.values())
    configs = [load_config(algorithm, "sc2sim", settings).as_dict() for algorithm, settings in cases]
    assert built_in <= {config.get(registry.role) for config in configs}
