"""A GRU over packed sequences of teams."""

from torch import Tensor, nn

from graphmarl.data.packing import Packing
from graphmarl.ops.cell import gru_cell
from graphmarl.ops.recurrent import gru


class PackedGRU(nn.Module):
    """`nn.GRUCell`'s parameters, applied at every step of every sequence for every agent."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        cell = nn.GRUCell(input_size, hidden_size)
        self.weight_ih, self.weight_hh = cell.weight_ih, cell.weight_hh
        self.bias_ih, self.bias_hh = cell.bias_ih, cell.bias_hh

    @property
    def weights(self) -> tuple[Tensor, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def forward(self, x: Tensor, packing: Packing, state: Tensor) -> Tensor:
        """Map [step, agent, feature] `x` to [step, agent, hidden] states, from the [sequence, agent, hidden] one."""
        return gru(x, packing, state, self.weights)


class GRUCell(nn.GRUCell):
    """`nn.GRUCell` for every agent of a team."""

    def forward(self, x: Tensor, state: Tensor) -> Tensor:  # type: ignore[override]
        """Map [step, agent, feature] `x` and the [step, agent, hidden] `state` to the next state."""
        return gru_cell(x, state, (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh))
