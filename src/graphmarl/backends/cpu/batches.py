"""Building a batch from episodes in host memory."""

from typing import NamedTuple

import numpy as np
import torch

from graphmarl.data.batch import Batch
from graphmarl.data.sparse_tensor import SparseBackedTensor
from graphmarl.data.table import EpisodeTable, Sample
from graphmarl.learners.base import Schedule


class TableBatch(NamedTuple):
    batch: Batch
    table_rows: np.ndarray  # [step]: the table's row of each of the batch's


def build_batch(sample: Sample, schedule: Schedule, table: EpisodeTable | None = None) -> TableBatch:
    """Pack a sorted `sample`, from a `table` that has its episodes or from the episodes themselves."""
    table = table or EpisodeTable.from_episodes(sample.episodes)
    packing, table_rows = sample.pack(table.first_rows)
    fields = {name: torch.from_numpy(array.take(table_rows, axis=0)) for name, array in table.fields.items()}
    # In torch's memory: the rounding of a matrix multiplication can depend on alignment, which varies in NumPy's.
    fields = {name: rows.clone() if rows.is_floating_point() else rows for name, rows in fields.items()}
    n_steps, n_agents = fields["alive"].shape
    fields["obs"] = SparseBackedTensor.wrap(table.obs.take_groups(table_rows, n_agents), (n_steps, n_agents))
    fields["state"] = SparseBackedTensor.wrap(table.state.take_groups(table_rows), (n_steps,))
    progress, epsilon = torch.tensor([schedule.progress, schedule.epsilon], dtype=torch.float32)
    return TableBatch(Batch.from_fields(packing, fields, progress, epsilon), table_rows)
