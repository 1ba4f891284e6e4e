import re
import textwrap

import numpy as np
import pytest

from tests.helpers import CHECKOUT


@pytest.mark.parametrize(("map_name", "episode_limit"), [("3m", 60), ("protoss_5_vs_5", 200)])
def test_documented_epymarl_wrapper_reports_a_timeout_as_truncation(map_name, episode_limit):
    (source,) = re.findall(r"```python\n(.*?) *```", (CHECKOUT / "docs" / "other-forks.md").read_text(), re.DOTALL)
    namespace = {}
    exec(textwrap.dedent(source), namespace)
    epymarl_arguments = {"common_reward": True, "reward_scalarisation": "sum", "time_limit": 150, "seed": 1}
    env = namespace["SimulatorEnv"](map_name=map_name, step_mul=1, continuing_episode=True, **epymarl_arguments)
    observations, _ = env.reset()
    assert np.shape(observations) == (env.n_agents, env.get_obs_size())
    flags = [env.step(np.argmax(env.get_avail_actions(), axis=1))[2:4] for _ in range(episode_limit)]
    assert flags == [(False, False)] * (episode_limit - 1) + [(False, True)]
