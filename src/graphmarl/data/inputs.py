"""What an agent network reads."""

from dataclasses import dataclass

from torch import Tensor

from graphmarl.data.batch import Observations
from graphmarl.data.packing import Packing


@dataclass(frozen=True)
class AgentInputs:
    """The inputs of every agent at every step of some sequences.

    Attributes:
        features: [step, agent, input_size]: the observation, then the one-hots of the last action and of the agent's
            index where `obs_last_action` and `obs_agent_id` are set.
        observations: The fields that `features` was built from.
    """

    features: Tensor
    observations: Observations

    @property
    def packing(self) -> Packing:
        return self.observations.packing
