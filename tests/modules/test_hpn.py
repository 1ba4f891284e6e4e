"""The entity-wise layers of `hpn`, and of `graphcomm` with `entity_layers`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphmarl.data.batch import NO_ACTION, Observations
from graphmarl.data.packing import Packing
from graphmarl.envs.base import EnvInfo
from graphmarl.envs.entities import EntityLayout
from graphmarl.errors import ConfigError
from graphmarl.ops import entities
from graphmarl.ops.cpu import entities as cpu_entities
from tests.helpers import INFO, assert_close, compute_gradients, make_learner, random_episode

LENGTH, HEALER = 3, 2
# Two leading features, 5 enemy rows of 4, 3 ally rows of 6, one trailing feature, and 2 untargeted actions.
LAYOUT = EntityLayout(2, 5, 4, 3, 6, 1, 2, healer_types=(HEALER,))
FIXED_TYPES = EnvInfo(4, 7, LAYOUT.obs_size, 3, 9, agent_types=(0, HEALER, 1, 0), entity_layout=LAYOUT)
FEW_ENEMIES = replace(LAYOUT, n_enemies=2, enemy_size=10)  # a target action for each agent, as on Terran SMACv2
EPISODE_TYPES = EnvInfo(4, 6, LAYOUT.obs_size, 3, 9, (0,) * 4, n_episode_types=3, entity_layout=FEW_ENEMIES)


def make_observations(info, seed):
    generator, shape = torch.Generator().manual_seed(seed), (LENGTH, info.n_agents)
    obs = torch.randn(*shape, info.obs_size, generator=generator)
    for rows in info.entity_layout.split_obs(obs)[1:3]:
        rows.mul_(torch.rand(*rows.shape[:3], 1, generator=generator) < 0.7)  # unseen units
    agent_types = torch.tensor([HEALER, 0, HEALER, 1]).expand(shape) if info.n_episode_types else None
    edges, alive = ~torch.eye(4, dtype=bool).expand(LENGTH, -1, -1), torch.ones(shape, dtype=bool)
    return Observations(
        Packing.from_lengths([LENGTH]), obs, torch.full(shape, NO_ACTION), edges, alive, agent_types=agent_types
    )


def generate_layers(hypernetwork, row):
    """Return the paper's W(x), v(x) and c(x) for one row, by generating every head and then merging them."""
    hidden = torch.cat([(row @ hypernetwork.table[:-1] + hypernetwork.table[-1]).relu(), torch.ones(1)])
    merged = []
    for layer in (hypernetwork.input_weight, hypernetwork.output_weight):
        shares = [1] if layer.logits is None else layer.logits.softmax(dim=0).flatten(1)
        merged.append(sum(share * (hidden @ head) for share, head in zip(shares, layer.heads, strict=True)))
    return merged[0], merged[1][:-1], merged[1][-1]


@pytest.mark.parametrize(("info", "n_heads"), [(FIXED_TYPES, 1), (EPISODE_TYPES, 2)])
def test_hpn_equals_a_loop_that_generates_each_entitys_weights(info, n_heads):
    controller, observations = (
        make_learner("hpn", info, hpn_head_num=n_heads).networks.controller,
        make_observations(info, 0),
    )
    layers, layout = controller.agent.entity_layers, info.entity_layout
    for name, parameter in layers.named_parameters():
        if name.endswith("logits"):
            parameter.data.normal_()
    scores, checked_heals = controller(observations).scores, 0
    for agent in range(4):
        hidden = torch.zeros(1, 64)
        agent_type = observations.agent_types[0, agent] if info.n_episode_types else info.agent_types[agent]
        for time in range(LENGTH):
            leading, enemies, allies, trailing = layout.split_obs(observations.obs[time, agent])
            embedding = layers.own_encoder(torch.cat([leading, trailing, torch.eye(4)[agent]]))
            for hypernetwork, rows in ((layers.enemies, enemies), (layers.allies, allies)):
                embedding = embedding + sum(row @ generate_layers(hypernetwork, row)[0] for row in rows)
            hidden = torch.gru_cell(embedding.relu()[None], hidden, *controller.agent.rnn.weights)
            assert_close(scores[time, agent, :2], layers.untargeted_head(hidden[0]))
            hypernetwork, targets = layers.enemies, enumerate(enemies)
            if agent_type == HEALER:
                hypernetwork, targets = layers.allies, zip(sorted({0, 1, 2, 3} - {agent}), allies, strict=True)
                checked_heals += 1
            for target, row in targets:
                _, vector, constant = generate_layers(hypernetwork, row)
                assert_close(scores[time, agent, 2 + target], hidden[0] @ vector + constant)
    assert checked_heals


@pytest.fixture(scope="module", params=["hpn", "graphcomm"])
def controller(request):
    settings = {"entity_layers": True, "obs_last_action": False} if request.param == "graphcomm" else {}
    return make_learner(request.param, FIXED_TYPES, **settings).networks.controller


@given(seed=st.integers(0, 2**31), enemy_order=st.permutations(range(5)), ally_order=st.permutations(range(3)))
def test_scores_are_invariant_to_the_order_of_allies_and_equivariant_to_that_of_targets(
    controller, seed, enemy_order, ally_order
):
    original = make_observations(FIXED_TYPES, seed)
    leading, enemies, allies, trailing = LAYOUT.split_obs(original.obs)
    rows = enemies[:, :, enemy_order].flatten(2), allies[:, :, ally_order].flatten(2)
    permuted = replace(original, obs=torch.cat([leading, *rows, trailing], dim=2))
    expected, actual = controller(original).scores, controller(permuted).scores
    assert_close(actual[..., :2], expected[..., :2])
    assert_close(actual[:, [0, 2, 3], 2:], expected[:, [0, 2, 3], 2:][..., enemy_order])
    heal_actions = [2, 4, 5]  # agent 1 heals agents 0, 2 and 3
    assert_close(actual[:, 1, heal_actions], expected[:, 1, heal_actions][:, ally_order])


@given(
    seed=st.integers(0, 2**31),
    step_count=st.integers(1, 40),
    entity_count=st.integers(1, 7),
    row_size=st.integers(1, 18),
    widths=st.sampled_from([(64, 64), (128, 48)]),
)
def test_the_cpu_kernels_equal_the_reference_in_double_precision(seed, step_count, entity_count, row_size, widths):
    torch.manual_seed(seed)
    hyper, width = widths
    obs = torch.randn(step_count, 3, entity_count * row_size + 2)
    rows = obs[..., 1:-1].unflatten(2, (entity_count, row_size))  # strided, as in an observation
    rows *= (torch.rand(*rows.shape[:3], 1) < 0.6) & (torch.rand(rows.shape) < 0.8)
    table = torch.randn(row_size + 1, hyper) / 4
    arguments = {"embed_entities": (row_size, hyper + 1, width), "score_entities": (step_count, 3, hyper + 1)}
    for name, shape in arguments.items():
        last_argument, results = torch.randn(shape) / 8, []
        for module, dtype in ((cpu_entities, torch.float32), (entities, torch.float64)):
            leaves = [tensor.to(dtype).detach().requires_grad_() for tensor in (table, last_argument)]
            out = getattr(module, name)(rows.to(dtype), *leaves)
            direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(seed)).relu() / 16
            results.append([each.float() for each in (out, *torch.autograd.grad((out * direction).sum(), leaves))])
        assert_close(*results, tolerance=1e-4)


def test_graphcomm_has_no_entity_layers_by_default():
    agent = make_learner("graphcomm").networks.controller.agent
    assert [name for name, _ in agent.named_children()] == ["encoder", "rnn", "head", "implicit", "explicit"]


def test_an_environment_without_entities_is_rejected():
    with pytest.raises(ConfigError, match="no entity_layout"):
        make_learner("hpn", replace(INFO, entity_layout=None))


def test_a_single_agent_has_no_ally_rows():
    layout = replace(LAYOUT, n_allies=0)
    info = EnvInfo(1, 7, layout.obs_size, 3, 9, agent_types=(0,), entity_layout=layout)
    episode = random_episode(np.random.default_rng(0), 3, info)
    assert np.isfinite(compute_gradients(make_learner("hpn", info), [episode])["loss"])
