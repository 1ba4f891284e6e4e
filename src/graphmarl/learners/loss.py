"""A loss, and an update that minimizes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from graphmarl.data.batch import Batch
from graphmarl.errors import ConfigError
from graphmarl.optimizers.factory import OptimizerSettings

type LossTerms = dict[str, Tensor]


class Loss(nn.Module):
    """Maps a batch to per-row terms.

    The same code runs on shards of a batch in CPU threads, and inside a CUDA graph. So it has no side effect, reads no
    tensor's value in Python (`.item()`, `if`), and makes no shape depend on values. It may sample noise with torch.

    Attributes:
        outputs: The terms that are stored with their rows instead of logged. Later batches of the same round have them
            in `batch.annotations`.
    """

    outputs: ClassVar[tuple[str, ...]] = ()

    def forward(self, batch: Batch) -> LossTerms:
        """Return the [step, ...] "loss" and metrics. Their means over the transitions are minimized and logged."""
        raise NotImplementedError

    def compute_target_outputs(self, batch: Batch) -> Tensor | None:
        """Return [step, ...] values that depend only on `batch.observations` and the target networks, or None.

        `forward` gets them as `batch.target_outputs`. A backend may cache them until the target networks change.
        """
        return None


@dataclass(frozen=True, eq=False)
class Update:
    """One kind of optimizer step.

    Attributes:
        loss: What is minimized.
        settings: The optimizer's settings. With None, the loss only computes its `outputs`, without gradients and on
            the whole batch at once. It may then also update its buffers in place, such as running statistics.
        parameters: What is trained.
        hidden_parameters: Those of `parameters` that are outside input and output layers.
        metric_prefix: Put before the names of the metrics, "loss" and "grad_norm" included.
        logs_mean: Whether a round's metrics are the means over its steps, rather than those of its last step.
    """

    loss: Loss
    settings: OptimizerSettings | None = None
    parameters: Sequence[Tensor] = ()
    hidden_parameters: Sequence[Tensor] = ()
    metric_prefix: str = ""
    logs_mean: bool = True


def compute_row_means(rows: Tensor) -> Tensor:
    """Reduce [step, ...] `rows` to [step]."""
    rows = rows.reshape(len(rows), -1).float()
    return rows.squeeze(1) if rows.shape[1] == 1 else rows.mean(dim=1)


def add_auxiliary_terms(
    terms: LossTerms, losses: Mapping[str, Tensor], metrics: Mapping[str, Tensor] | None = None
) -> LossTerms:
    """Add an agent's or a mixer's [step, ...] `losses` to `terms["loss"]`, and log them and its `metrics`."""
    auxiliary = {**losses, **(metrics or {})}
    if duplicates := sorted(auxiliary.keys() & terms.keys()):
        raise ConfigError(f"The learner already logs {', '.join(duplicates)}. Rename the auxiliary loss or metric.")
    if not losses:
        return terms | auxiliary
    return terms | auxiliary | {"loss": sum(map(compute_row_means, losses.values()), compute_row_means(terms["loss"]))}
