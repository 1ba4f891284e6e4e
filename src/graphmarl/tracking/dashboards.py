"""TensorBoard and Weights & Biases, as mirrors of a run's metrics log. Both packages are optional."""

import importlib
import math
import pkgutil
import shutil
from datetime import UTC, datetime
from pathlib import Path

from graphmarl.errors import GraphMarlError
from graphmarl.tracking.identity import get_identity, get_metadata
from graphmarl.tracking.run_directory import Run
from graphmarl.tracking.summary import get_task_name
from graphmarl.tracking.validation import LogEntry

WANDB_TIMEOUT = 30  # seconds for connecting, and for the final upload
_MAX_GROUP_PREFIX_LENGTH = 100  # W&B allows 128 characters in a group's name


class TensorBoardDashboard:
    """Replaces the event files of any earlier segment, so that a resumed run shows each step once."""

    def __init__(self, run: Run) -> None:
        shutil.rmtree(directory := run.folder / "tensorboard", ignore_errors=True)
        self._writer = pkgutil.resolve_name("torch.utils.tensorboard:SummaryWriter")(directory, flush_secs=10)

    def log(self, entry: LogEntry) -> None:
        wall_time = datetime.fromisoformat(entry["time"]).replace(tzinfo=UTC).timestamp()
        for name, value in _restore_nans(entry).items():
            self._writer.add_scalar(name, value, entry["step"], wall_time)

    def add_weights(self, path: Path) -> None:
        """TensorBoard stores no weights."""

    def close(self, succeeded: bool) -> None:
        self._writer.close()


class WandbDashboard:
    """One W&B run for each graphmarl run, whose `uid` is its id. The seeds of an experiment share a group."""

    def __init__(self, run: Run, entity: str | None, project: str | None, mode: str, saves_weights: bool) -> None:
        """Raise GraphMarlError if W&B cannot start, for example without a login or a network."""
        wandb, config, record = importlib.import_module("wandb"), run.config, run.record
        self._run, self._saves_weights = run, saves_weights
        group = "_".join(filter(None, (config["name"], config["env"], Path(get_task_name(config)).name)))
        if mode == "offline":  # W&B cannot append to an offline run, so it is written again from the log
            shutil.rmtree(run.folder / "wandb", ignore_errors=True)
        try:
            settings = wandb.Settings(
                console="off",
                silent=True,
                x_disable_meta=True,  # the metadata includes the command line, which may hold a MongoDB password
                init_timeout=WANDB_TIMEOUT,
                finish_timeout=WANDB_TIMEOUT,
            )
            self._client = wandb.init(
                entity=entity,
                project=project,
                dir=run.folder,
                id=get_metadata(record)["uid"],
                name=f"{group}_seed{config['seed']}",
                group=f"{group[:_MAX_GROUP_PREFIX_LENGTH]}_{get_identity(run).compute_key()[:10]}",
                notes=record["meta"].get("comment"),
                job_type="evaluate" if config["evaluate"] else "train",
                config=config,
                mode=mode,
                resume="allow" if mode == "online" else None,
                reinit="create_new",
                settings=settings,
            )
        except wandb.Error as error:
            raise GraphMarlError(f"Weights & Biases could not start: {error}") from None
        self._start_step = self._client.step

    def log(self, entry: LogEntry) -> None:
        if entry["step"] >= self._start_step:  # the server already has the steps before that
            self._client.log(_restore_nans(entry), step=entry["step"])

    def add_weights(self, path: Path) -> None:
        if self._saves_weights:
            self._client.save(path, base_path=self._run.folder, policy="now", glob=False)

    def close(self, succeeded: bool) -> None:
        self._client.finish(exit_code=int(not succeeded))


def _restore_nans(entry: LogEntry) -> dict[str, float]:
    return {name: math.nan if value is None else value for name, value in entry["metrics"].items()}
