"""Checkpoints that hold a run's whole state.

`resume/<step>/state.pt` is a weights file that also has everything else but the buffer's episodes. Those are in
`resume/episodes/`, in files that are written once and shared between checkpoints.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphmarl.data.episode import Episode, from_columns, to_columns
from graphmarl.errors import ConfigError, GraphMarlError
from graphmarl.tracking.run_directory import STATE_FILE, Run, find_checkpoints
from graphmarl.tracking.serialization import CorruptFileError, load_file, save_file
from graphmarl.training.weights import read_weights

EPISODES_PER_FILE = 256
type EpisodeRange = tuple[int, int]  # start and stop, in the order of insertion into the buffer


class CheckpointManager:
    """Keeps a run's latest two checkpoints, so that one remains if the other is corrupt."""

    def __init__(self, run: Run) -> None:
        self._directory = run.resume_directory
        self._step: int | None = None
        self._ranges: list[EpisodeRange] = []

    def save(self, checkpoint: dict[str, Any]) -> None:
        """`checkpoint` is a weights file's contents, with the trainer's state under "trainer"."""
        ranges, step = [], checkpoint["t_env"]
        try:
            if buffer := _get_buffer_state(checkpoint):
                ranges = self._save_new_episodes(buffer["episodes"], buffer["n_added"])
                buffer["episodes"] = len(buffer["episodes"])
            save_file(self._directory / str(step) / STATE_FILE, checkpoint | {"episode_files": ranges})
        except OSError as error:
            intact_note = "" if self._step is None else f" That of step {self._step:,} is intact."
            raise GraphMarlError(
                f"Cannot write a checkpoint in {self._directory}: {error.strerror}.{intact_note} "
                f"Free some disk space, then run: graphmarl resume {self._directory.parent}"
            ) from error
        if step != self._step:
            self._prune_checkpoints({str(step), str(self._step)}, {*ranges, *self._ranges})
        self._step, self._ranges = step, ranges

    def load(self, log: Callable[[str], None], step: int | None = None) -> dict[str, Any] | None:
        """Read the latest intact checkpoint, or that of `step`. None if there is none. `log` names corrupt ones."""
        paths = find_checkpoints(self._directory, STATE_FILE)
        files = [paths[file_step] for file_step in sorted(paths, reverse=True) if step in (None, file_step)]
        for file in files:
            try:
                return self._read_checkpoint(file)
            except CorruptFileError as error:
                if file == files[-1]:
                    raise ConfigError(
                        f"{error} No earlier checkpoint remains. To restart the run from its first step, "
                        f"delete {self._directory}."
                    ) from None
                log(f"{error} The checkpoint before it is used.")
        return None

    def remove_all(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def _save_new_episodes(self, episodes: list[Episode], n_added: int) -> list[EpisodeRange]:
        first = n_added - len(episodes)
        ranges = [episode_range for episode_range in self._ranges if episode_range[1] > first]
        for start in range(ranges[-1][1] if ranges else first, n_added, EPISODES_PER_FILE):
            ranges.append(episode_range := (start, min(start + EPISODES_PER_FILE, n_added)))
            save_file(
                self._get_episode_file_path(episode_range),
                to_columns(episodes[episode_range[0] - first : episode_range[1] - first]),
            )
        return ranges

    def _read_checkpoint(self, file: Path) -> dict[str, Any]:
        checkpoint = read_weights(file)
        if not {"trainer", "ledger", "episode_files"} <= checkpoint.keys():
            raise CorruptFileError(f"{file} has weights but no training state.")
        if buffer := _get_buffer_state(checkpoint):
            stored = [
                episode
                for episode_range in checkpoint["episode_files"]
                for episode in from_columns(load_file(self._get_episode_file_path(episode_range)))
            ]
            buffer["episodes"] = stored[len(stored) - buffer["episodes"] :]
        self._step, self._ranges = checkpoint["t_env"], checkpoint["episode_files"]
        return checkpoint

    def _get_episode_file_path(self, episode_range: EpisodeRange) -> Path:
        return self._directory / "episodes" / f"{int(episode_range[0])}-{int(episode_range[1])}.pt"

    def _prune_checkpoints(self, steps: set[str], ranges: set[EpisodeRange]) -> None:
        for directory in self._directory.iterdir():
            if directory.name not in {*steps, "episodes"}:
                shutil.rmtree(directory, ignore_errors=True)
        for file in set(self._directory.glob("episodes/*")) - set(map(self._get_episode_file_path, ranges)):
            file.unlink()


def _get_buffer_state(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    return checkpoint["trainer"]["learner"].get("buffer")
