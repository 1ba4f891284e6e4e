import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

from graphmarl.envs.particle.formation import Formation
from graphmarl.envs.particle.settings import FormationSettings
from graphmarl.errors import ConfigError, UnavailableActionError

FIRST_ENV = np.array([0])
THRUST = 5.0 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
seeds = st.integers(0, 2**31)


def make_env(n_envs=1, seed=0, **env_args):
    env = Formation(FormationSettings.parse(env_args), n_envs, seed)
    env.reset(np.arange(n_envs))
    return env


def get_xy(bodies, prefix=""):
    return np.stack([bodies[f"{prefix}x"], bodies[f"{prefix}y"]], axis=-1)


def set_positions(bodies, points):
    bodies["x"], bodies["y"] = np.transpose(points)


def compute_slots(env, first_bearing):
    bearings = first_bearing + 2 * np.pi * np.arange(env.info.n_agents) / env.info.n_agents
    return get_xy(env.episodes, "center_") + env.rules["ring_radius"] * np.c_[np.cos(bearings), np.sin(bearings)]


@given(seeds)
def test_forces_and_velocities_equal_mpe2s(seed):
    mpe = pytest.importorskip("mpe2._mpe_utils.core")
    env, rng, world = make_env(seed=seed, scenario="c"), np.random.default_rng(seed), mpe.World()
    for bodies in (env.agents[0], env.obstacles[0]):
        set_positions(bodies, rng.uniform(-0.2, 0.2, (len(bodies), 2)))  # crowded, so that many touch
    env.agents["vx"], env.agents["vy"] = rng.normal(size=(2, 6))
    actions, before = rng.integers(5, size=6), get_xy(env.agents[0])
    world.agents, world.landmarks = [mpe.Agent() for _ in range(6)], [mpe.Landmark(), mpe.Landmark()]
    for entity, body, size in zip(
        world.entities, [*env.agents[0], *env.obstacles[0]], [0.05] * 6 + [0.1] * 2, strict=True
    ):
        entity.size, entity.state.p_pos, entity.state.p_vel = size, get_xy(body), get_xy(body, "v")
    forces = world.apply_environment_force([*THRUST[actions], None, None])
    world.integrate_state(forces)
    env.step(FIRST_ENV, actions[None])
    np.testing.assert_allclose(get_xy(env.agents[0], "force_"), forces[:6], atol=1e-12)
    np.testing.assert_allclose(get_xy(env.agents[0], "v"), [agent.state.p_vel for agent in world.agents], atol=1e-12)
    np.testing.assert_allclose(get_xy(env.agents[0]), before + 0.1 * get_xy(env.agents[0], "v"), atol=1e-12)


def test_positions_under_steady_thrust_follow_the_closed_form():
    env, actions = make_env(), np.array([[0, 1, 2, 3, 4, 2]])
    set_positions(env.agents[0], start := 100.0 * np.arange(12).reshape(6, 2))
    for steps in range(1, 30):
        env.step(FIRST_ENV, actions)
        np.testing.assert_allclose(
            get_xy(env.agents[0]), start + 0.04 * (steps - 3 * (1 - 0.75**steps)) * THRUST[actions[0]]
        )


@given(seeds, st.sampled_from([2, 3, 6, 10, 37, 100]), st.sampled_from([0, 1]))
def test_slot_assignment_matches_scipy_and_determines_rewards(seed, n_agents, penalty):
    env = make_env(seed=seed, n_agents=n_agents, agent_penalty=penalty)
    set_positions(env.agents[0], points := np.random.default_rng(seed).uniform(-2, 2, (n_agents, 2)))
    env.finalize_step(FIRST_ENV)
    slots = compute_slots(env, (np.arctan2(*(points - get_xy(env.episodes, "center_")).T[::-1]) % (2 * np.pi)).min())
    matched = slots[linear_sum_assignment(cdist(points, slots))[1]]
    np.testing.assert_allclose(get_xy(env.agents[0], "slot_"), matched, atol=1e-9)
    distances_to_slots, overlaps = (
        np.linalg.norm(points - matched, axis=1).clip(max=2),
        (cdist(points, points) < 0.1).sum(axis=1) > 1,
    )
    np.testing.assert_allclose(
        env.frame.reward[0], -(distances_to_slots + distances_to_slots.mean()) / 2 - penalty * overlaps, atol=1e-9
    )


@pytest.mark.parametrize(("error", "success"), [(0.049, True), (0.051, False)])
def test_success_needs_every_agent_near_its_slot_and_ends_the_episode(error, success):
    env = make_env(episode_limit=1)
    set_positions(env.agents[0], compute_slots(env, 0.3) + np.outer(np.arange(6) == 4, [error, 0]))
    env.finalize_step(FIRST_ENV)
    assert (env.frame.terminated[0], env.frame.truncated[0]) == (success, not success)
    assert env.episode_stats()["success"] == success


@pytest.mark.parametrize(("progress", "scale"), [(None, 1), (0, 0), (0.3, 0.25), (0.9, 1)])
def test_penalties_grow_in_training_and_are_reported_in_full(progress, scale):
    env, unpenalized = make_env(scenario="c"), make_env(scenario="c", agent_penalty=0, obstacle_penalty=0)
    if progress is not None:
        env.set_progress(progress)
    for instance in (env, unpenalized):
        set_positions(instance.agents[0], [(0, 0), (0.09, 0), (0.5, 0.5), (-0.5, 0), (-0.5, 0.101), (1, 1)])
        set_positions(instance.obstacles[0], [(0.2, 0), (0.5, 0.651)])
        instance.finalize_step(FIRST_ENV)
    np.testing.assert_allclose(unpenalized.frame.reward[0] - env.frame.reward[0], scale * np.array([5, 15, 0, 0, 0, 0]))
    assert env.episode_stats()["step_reward"] == pytest.approx(unpenalized.frame.reward.mean() - 20 / 6)
    assert env.episode_stats()["collision"] == 1


@given(seeds, st.integers(0, 4))
def test_observations_and_adjacency_contain_the_nearest_within_range(seed, neighbours):
    env = make_env(seed=seed, scenario="d", max_neighbours=neighbours)
    for _ in range(5):
        env.step(FIRST_ENV, np.random.default_rng(seed).integers(5, size=(1, 10)))
    points, obstacles = get_xy(env.agents[0]), get_xy(env.obstacles[0])
    distances = cdist(points, points) + 9 * np.eye(10)
    np.testing.assert_array_equal(
        env.frame.adjacency[0], (distances.argsort().argsort() < neighbours) & (distances <= 0.6)
    )
    offsets = obstacles[cdist(points, obstacles).argsort()] - points[:, None]
    is_visible = np.linalg.norm(offsets, axis=2, keepdims=True) <= 0.5
    obstacle_features = np.concatenate([is_visible, is_visible * offsets], axis=2).reshape(10, 9)
    expected = np.c_[get_xy(env.agents[0], "v"), points, get_xy(env.episodes, "center_") - points, obstacle_features]
    np.testing.assert_allclose(env.frame.obs[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scenario", "sizes"), [("a", (6, 0, 60)), ("B", (10, 0, 100)), ("c", (6, 2, 80)), ("d", (10, 3, 120))]
)
def test_initial_states_match_the_specification(scenario, sizes):
    env = make_env(300, scenario=scenario)
    assert (env.info.n_agents, env.obstacles.shape[1], env.info.episode_limit) == sizes
    assert (env.rules["arena_size"], env.rules["ring_radius"], np.abs(get_xy(env.agents, "v")).max()) == (1, 0.5, 0)
    assert 0.99 < np.abs(get_xy(env.agents)).max() <= 1
    assert 0.49 < np.abs(get_xy(env.episodes, "center_")).max() <= 0.5
    for agents, obstacles in zip(get_xy(env.agents), get_xy(env.obstacles), strict=True):
        assert pdist(agents).min() >= 0.2
        assert (cdist(agents, obstacles) >= 0.4).all()


def test_obstacles_move_straight_and_reflect():
    env = make_env(scenario="c")
    start, velocity = get_xy(env.obstacles[0]), get_xy(env.obstacles[0], "v")
    np.testing.assert_allclose(np.linalg.norm(velocity, axis=1), 0.03)
    for steps in range(1, 200):
        env.step(FIRST_ENV, np.zeros((1, 6), np.int64))
        np.testing.assert_allclose(
            get_xy(env.obstacles[0]), np.abs((start + steps * velocity - 1) % 4 - 2) - 1, atol=1e-9
        )


@pytest.mark.parametrize(("n_agents", "n_obstacles"), [(500, 0), (100, 50), (2, 50), (38, 0), (6, 4)])
def test_arena_and_ring_grow_for_large_teams(n_agents, n_obstacles):
    env = make_env(20, n_agents=n_agents, n_obstacles=n_obstacles)
    assert min(pdist(agents).min() for agents in get_xy(env.agents)) >= 0.2
    assert pdist(compute_slots(make_env(n_agents=n_agents), 0)).min() > 0.1


def test_small_arena_and_invalid_action_are_rejected():
    with pytest.raises(ConfigError, match=r"no room for 100 agents.*Use 1.62 or more"):
        make_env(n_agents=100, arena_size=1)
    with pytest.raises(UnavailableActionError, match="Agent 0 cannot take action 5"):
        make_env().step(FIRST_ENV, np.full((1, 6), 5))
