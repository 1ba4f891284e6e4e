"""Two-agent PettingZoo and Gymnasium environments whose rewards and endings are functions of the step count."""

import gymnasium
import numpy as np
from gymnasium import spaces

NAMES = ["agent_0", "agent_1"]


class ScriptedParallelEnv:
    """Each argument maps the step count to that step's value. `agents` is unchanged where `list_agents` gives None."""

    possible_agents = NAMES

    def __init__(self, get_terminations=None, get_truncations=None, get_rewards=None, list_agents=None, **attributes):
        self.get_terminations = get_terminations or (lambda _: {})
        self.get_truncations = get_truncations or (lambda _: {})
        self.get_rewards = get_rewards or (lambda _: [1, 1])
        self.list_agents = list_agents or (lambda _: None)
        vars(self).update(attributes)

    def observation_space(self, _):
        return spaces.Box(0, np.inf, (1,))

    def action_space(self, _):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None):
        self.step_count, self.agents = 0, list(NAMES)
        return self.observe(), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert set(actions.values()) <= {1, 2}
        self.step_count += 1
        if (agents := self.list_agents(self.step_count)) is not None:
            self.agents = agents
        rewards = dict(zip(NAMES, self.get_rewards(self.step_count), strict=True))
        flags = self.get_terminations(self.step_count), self.get_truncations(self.step_count)
        return self.observe(), rewards, *flags, {}

    def observe(self):
        return dict.fromkeys(NAMES, np.array([self.step_count]))


class ScriptedGymnasiumEnv(gymnasium.Env):
    """Agent i observes i + 1 copies of the step count, and is terminated from step `termination_steps[i]` on."""

    observation_space = spaces.Tuple([spaces.Box(0, np.inf, (size,)) for size in (1, 2)])
    action_space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)])

    def __init__(self, reward=(1, 3), termination_steps=(2, 4)):
        self.reward, self.termination_steps = reward, termination_steps

    def reset(self, seed=None, options=None):
        self.step_count = 0
        return self.observe(), {}

    def step(self, actions):
        self.step_count += 1
        terminations = [self.step_count >= step for step in self.termination_steps]
        info = {"step_count": self.step_count, "return": -1, "message": "text"}
        return self.observe(), self.reward, terminations, False, info

    def observe(self):
        return [np.full(size, self.step_count) for size in (1, 2)]


parallel_env = ScriptedParallelEnv
gymnasium.register("Scripted-v0", ScriptedGymnasiumEnv)


def run_episode(env):
    """Return the step results of one episode of the SingleEnv `env`, with each agent's first available action."""
    frame, step_results = env.reset().frame, []
    while not (frame.get("terminated") or frame.get("truncated")):
        step_results.append(env.step(frame["avail_actions"].argmax(axis=1).tolist()))
        frame = step_results[-1].frame
    return step_results
