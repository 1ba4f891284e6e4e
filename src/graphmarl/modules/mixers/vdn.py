"""Value decomposition networks (Sunehag et al., 2017)."""

from torch import Tensor

from graphmarl.modules.mixers.base import Mixer


class VDNMixer(Mixer):
    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        return values.sum(dim=1, keepdim=True)
