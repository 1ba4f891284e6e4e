"""The state from which a run starts: nothing, another run's checkpoint, or its own latest checkpoint."""

import json
import shlex
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from graphmarl.config.schema import Config
from graphmarl.errors import ConfigError
from graphmarl.tracking.identity import CodeVersion, build_identity
from graphmarl.tracking.run_directory import METRICS_LOG, Run, find_checkpoints
from graphmarl.tracking.validation import parse_log_entries
from graphmarl.training import weights
from graphmarl.training.checkpoints import CheckpointManager
from graphmarl.training.loop import LoggingState
from graphmarl.training.metadata import get_latest_segment, list_code_changes, list_plugin_changes, list_setting_changes
from graphmarl.training.trainer import Trainer


@dataclass
class InitialState:
    """What the training loop needs apart from the trainer's own state.

    Attributes:
        messages: The lines to print at the start.
        changes: How the settings and the code differ from those of `checkpoint_path`.
        has_random_state: Whether the trainer's whole state was loaded, including torch's generators.
        metrics_log: The contents of the metrics log up to this state.
    """

    messages: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    has_random_state: bool = False
    logging_state: LoggingState = field(default_factory=LoggingState)
    metrics_log: str = ""


def load_origin(
    checkpoint: dict[str, Any] | None, config: Config, metadata: Mapping[str, Any], trainer: Trainer
) -> InitialState:
    """Load the `checkpoint` that `checkpoint_path` names: its whole state if the settings allow, else its weights."""
    if not checkpoint:
        return InitialState()
    weights.load_checkpoint_weights(checkpoint, config, trainer)
    changes = _list_origin_changes(checkpoint, config, metadata)
    state = InitialState([f"Changed from the checkpoint: {', '.join(changes)}."] if changes else [], changes)
    source = f"step {trainer.t_env:,}, trained on {checkpoint['config']['env']}"
    if config.run.evaluate:
        state.messages.insert(0, f"Loaded the weights of {source}.")
    elif full_checkpoint := _find_full_checkpoint(checkpoint, config, trainer, state):
        trainer.load_state_dict(full_checkpoint["trainer"])
        state.has_random_state = True
        state.messages.insert(0, f"Loaded the whole state of {source}.")
    else:
        state.messages.insert(
            0, f"Loaded the weights of {source}. The buffer, the optimiser and the random streams start afresh."
        )
    return state


def _list_origin_changes(checkpoint: Mapping[str, Any], config: Config, metadata: Mapping[str, Any]) -> list[str]:
    stored, current = checkpoint["metadata"], config.as_dict()
    if config.run.evaluate:  # an evaluation prints its episode count anyway, and has no training episodes
        current |= {key: checkpoint["config"][key] for key in ("test_nepisode", "batch_size_run")}
    changes = list_setting_changes(build_identity(checkpoint["config"], stored), build_identity(current, metadata))
    stored_code = CodeVersion.from_metadata(get_latest_segment(stored))
    return changes + (list_code_changes(stored_code, CodeVersion.from_metadata(metadata)) if stored else [])


def _find_full_checkpoint(
    checkpoint: dict[str, Any], config: Config, trainer: Trainer, state: InitialState
) -> dict[str, Any] | None:
    has_same_seed = checkpoint["config"]["seed"] == config.run.seed
    if not (checkpoint["run"] and has_same_seed) or weights.list_config_differences(checkpoint, config, trainer):
        return None
    if any(change.startswith("env_args.") for change in state.changes):  # the contents of a scenario file
        return None
    return CheckpointManager(checkpoint["run"]).load(state.messages.append, trainer.t_env)


class Resumption:
    """A stopped run's latest checkpoint. Constructing it raises ConfigError if the run's identity has changed."""

    def __init__(
        self, run: Run, config: Config, stored: Mapping[str, Any], current: Mapping[str, Any], allow_code_change: bool
    ) -> None:
        """`stored` is the run's `meta.graphmarl`, and `current` is what a new run with `config` would record."""
        self._run, self._config, self._stored_segment = run, config, get_latest_segment(stored)
        self._messages: list[str] = []
        self.checkpoints = CheckpointManager(run)
        self.checkpoint = self.checkpoints.load(self._messages.append)
        self._validate_settings(stored, current)
        self._has_new_code = self._validate_code(current, allow_code_change)

    def _validate_settings(self, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
        config = self._config.as_dict()
        trained_config = self.checkpoint["config"] if self.checkpoint else config
        changes = [f"seed={config['seed']} (was {trained_config['seed']})"] * (config["seed"] != trained_config["seed"])
        changes += list_setting_changes(build_identity(trained_config, stored), build_identity(config, stored))
        for key, file in stored.get("input_files", {}).items():
            current_file = current.get("input_files", {}).get(key, {})
            # `digest` ignores formatting. `sha256` ignores the built-in data that `digest` covers, which is code.
            if all(file.get(name) != current_file.get(name) for name in ("digest", "sha256")):
                changes.append(f"the contents of {self._run.get_input_path(key, file['name'])}")
        if changes:
            raise ConfigError(
                f"The settings of run {self._run.folder} have changed since its checkpoint: {', '.join(changes)}. "
                f"Restore them, or start a new run with {self._format_checkpoint_path()} and the new values."
            )

    def _validate_code(self, current: Mapping[str, Any], allow_code_change: bool) -> bool:
        """Return whether the code differs. Only an upgrade, or `allow_code_change`, permits that."""
        old, new = CodeVersion.from_metadata(self._stored_segment), CodeVersion.from_metadata(current)
        if old == new:
            return False
        if _is_upgrade(self._stored_segment, current):
            changes = list_plugin_changes(old, new) if old.digest else []
        else:
            changes = list_code_changes(old, new) or ["a built-in component was replaced"]
        if changes and not allow_code_change:
            raise ConfigError(
                f"The code of run {self._run.folder} has changed: {', '.join(changes)}. Restore the code and give the "
                "same --plugin options, or add --allow-code-change to record both versions."
            )
        self._messages.append(f"The code has changed from ({old}) to ({new}). The run's record names both.")
        return True

    def validate_environment(self, provenance: Mapping[str, Any]) -> None:
        """With the same code, a different provenance means that an external program, such as the game, has changed."""
        stored = self._stored_segment.get("environment", {})
        keys = [key for key in provenance if key != "scenario" and stored.get(key, provenance[key]) != provenance[key]]
        changes = ", ".join(f"{key}={provenance[key]} (was {stored[key]})" for key in keys)
        if changes and not self._has_new_code:
            raise ConfigError(
                f"The environment of run {self._run.folder} has changed: {changes}. "
                f"Restore it, or start a new run with {self._format_checkpoint_path()}."
            )
        self._messages += [f"The environment has changed: {changes}."] * bool(changes)

    def load_state(self, trainer: Trainer) -> InitialState:
        """Load `checkpoint`, which must not be None."""
        assert self.checkpoint
        metrics_log = self.checkpoint.get("metrics_log")
        metrics_log = self._read_format_2_log(self.checkpoint["log_bytes"]) if metrics_log is None else metrics_log
        weights.validate_shapes({"metadata": {}} | self.checkpoint, self._config, trainer)
        trainer.load_state_dict(self.checkpoint["trainer"])
        messages = [*self._messages, f"Resuming from step {trainer.t_env:,}."]
        if trainer.runner.env.is_costly:
            messages.append("This environment cannot be restored, so the episodes that were under way start again.")
        return InitialState(messages, [], True, LoggingState.from_dict(self.checkpoint["ledger"]), metrics_log)

    def prepare_restart(self, state: InitialState, step: int) -> None:
        """Without a checkpoint, the run starts again at `step`. Later weights and their log are moved, not deleted."""
        directory = self._run.folder
        state.messages[:0] = [*self._messages, f"The run has no checkpoint, so it restarts from step {step:,}."]
        if max(find_checkpoints(directory / "checkpoints"), default=step) > step:
            (backup := directory / f"superseded-{uuid.uuid4().hex[:8]}").mkdir()
            for path in filter(lambda path: path.exists(), (directory / "checkpoints", directory / METRICS_LOG)):
                path.rename(backup / path.name)
            state.messages.append(f"Its earlier weights and metrics are now in {backup}.")

    def _read_format_2_log(self, size: int) -> str:
        """A checkpoint of format 2 holds only the `size` in bytes that the log had."""
        path = self._run.folder / METRICS_LOG
        lines = path.read_bytes().splitlines() if path.exists() else []
        contents = b"".join(line + b"\n" for line in lines if line.strip())[:size]
        if len(contents) < size or contents[-1:] not in (b"", b"\n"):
            raise ConfigError(
                f"{path} lacks entries from before the run's checkpoint. "
                f"Restore the file, or start a new run with {self._format_checkpoint_path()}."
            )
        return "".join(json.dumps(entry) + "\n" for entry in parse_log_entries(contents, path))

    def _format_checkpoint_path(self) -> str:
        return shlex.quote(f"checkpoint_path={self._run.folder}")


def _is_upgrade(stored: Mapping[str, Any], current: Mapping[str, Any]) -> bool:
    """Whether graphmarl has another version or commit, as opposed to uncommitted edits."""
    stored_commit, commit = ((segment.get("commit") or "").removesuffix("-dirty") for segment in (stored, current))
    has_other_commit = bool(stored_commit and commit) and stored_commit != commit
    return "code" not in stored or stored.get("version") != current["version"] or has_other_commit
