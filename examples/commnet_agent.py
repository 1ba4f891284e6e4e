"""An agent: PyMARL's recurrent one, plus one layer on the mean state of the agents within range.

Unlike the built-in `commnet_rnn`, it has a limited range, one round and a residual connection.

./run.sh --plugin examples/commnet_agent.py --config=graphcomm --env-config=sc2sim with agent=commnet
"""

from torch import Tensor, nn

from graphmarl.data.graph import Graph
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.agents.rnn import RNNAgent, RNNSettings
from graphmarl.registry import AGENTS


def average_neighbours(x: Tensor, adjacency: Tensor) -> Tensor:
    """Average [step, agent, feature] `x` over each row of the [step, receiver, sender] `adjacency`."""
    return adjacency.float() @ x / adjacency.sum(dim=2, keepdim=True).clamp(min=1)


@AGENTS.register("commnet")
class NeighbourMeanAgent(RNNAgent):
    communicates = True

    def __init__(self, settings: RNNSettings, info: EnvInfo, input_size: int) -> None:
        super().__init__(settings, info, input_size)
        self.message_size = settings.rnn_hidden_dim
        self.listen = nn.Linear(self.message_size, self.message_size)

    def communicate(self, hidden: Tensor, graph: Graph | None) -> Tensor:
        assert graph is not None
        return hidden + self.listen(graph.to_neighbours(average_neighbours, hidden)).relu()
