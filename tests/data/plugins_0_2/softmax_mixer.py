"""A mixer: the agents' values, weighted by a softmax that the state sets.

./run.sh --plugin examples/softmax_mixer.py --config=vdn --env-config=sc2sim with mixer=softmax temperature=2
"""

from torch import Tensor

from graphmarl.data.sparse import SparseRows
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.layers.sparse_linear import SparseLinear
from graphmarl.modules.mixers.base import Mixer
from graphmarl.registry import MIXERS
from graphmarl.settings import Positive, Settings


class SoftmaxSettings(Settings):
    temperature: Positive = 1.0


@MIXERS.register("softmax")
class SoftmaxMixer(Mixer):
    Settings = SoftmaxSettings

    def __init__(self, settings: SoftmaxSettings, info: EnvInfo) -> None:
        super().__init__(settings, info)
        self.temperature = settings.temperature
        self.scores = SparseLinear(info.state_size, info.n_agents)

    def forward(self, values: Tensor, state: SparseRows) -> Tensor:
        shares = (self.scores(state) / self.temperature).softmax(dim=1)  # [step, agent]
        return values.shape[1] * (shares * values).sum(dim=1, keepdim=True)
