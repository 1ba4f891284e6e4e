"""Converting a stream of frames to stored episodes."""

import numpy as np

from graphmarl.data.episode import Episode
from graphmarl.data.sparse import SparseRows
from graphmarl.envs.base import EnvInfo, Frame
from graphmarl.modules.agents.base import AgentOutputs

_OUTPUT_NAMES = ("scores", "features")


class Recorder:
    """Records episodes that start together."""

    def __init__(self, info: EnvInfo, keeps_outputs: bool) -> None:
        self._info, self._keeps_outputs = info, keeps_outputs
        self._steps: list[dict[str, np.ndarray]] = []
        self._obs: list[SparseRows] = []

    def add(
        self,
        envs: np.ndarray,
        frame: Frame,
        obs: SparseRows,
        last_actions: np.ndarray,
        delivery_mask: np.ndarray | None,
        outputs: AgentOutputs,
    ) -> None:
        """Record one time step of the unfinished episodes, whose indices `envs` lists in increasing order.

        `obs` is the sparse form of `frame.obs`, and `last_actions` are the actions that led to `frame`.
        """
        step = frame._asdict() | {"envs": envs, "last_actions": last_actions}
        del step["obs"]
        if self._keeps_outputs:
            step |= {name: getattr(outputs, name).numpy(force=True) for name in _OUTPUT_NAMES}
        self._steps.append(step if delivery_mask is None else step | {"delivery_mask": delivery_mask})
        self._obs.append(obs)

    def build_episodes(self) -> list[Episode]:
        """Return the recorded episodes that were not discarded. It can be called once."""
        envs = np.concatenate([step.pop("envs") for step in self._steps])
        order, stops = envs.argsort(kind="stable"), np.unique_counts(envs).counts.cumsum()
        # Each recorded array is released as soon as it has been copied, which bounds the peak memory.
        rows = {
            name: np.concatenate([step.pop(name) for step in self._steps]).take(order, axis=0)
            for name in list(self._steps[0])
        }
        n_agents, state = self._info.n_agents, SparseRows.from_dense(rows.pop("state"))
        obs, self._obs = SparseRows.concatenate(self._obs), []
        obs = obs.take_groups(order, n_agents).compact()
        actions, reward = rows["last_actions"].astype(np.int16), rows["reward"].astype(np.float32)
        return [
            Episode(
                obs=obs.slice_rows(start * n_agents, stop * n_agents),
                state=state.slice_rows(start, stop),
                avail_actions=rows["avail_actions"][start:stop],
                adjacency=rows["adjacency"][start:stop],
                alive=rows["alive"][start:stop],
                actions=actions[start + 1 : stop],
                reward=reward[start + 1 : stop],
                terminated=bool(rows["terminated"][stop - 1]),
                delivery_mask=rows["delivery_mask"][start:stop] if "delivery_mask" in rows else None,
                agent_types=rows["agent_types"][start:stop] if self._info.n_episode_types else None,
                outputs={name: rows[name][start:stop] for name in _OUTPUT_NAMES if name in rows},
            )
            for start, stop in zip([0, *stops[:-1].tolist()], stops.tolist(), strict=True)
            if not rows["discarded"][stop - 1]
        ]
