"""Training one job in the calling thread."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphmarl.config.load import load_stored
from graphmarl.errors import ConfigError
from graphmarl.sweeps.job import Job
from graphmarl.tracking.identity import build_identity
from graphmarl.training.metadata import build_metadata
from graphmarl.training.options import RunOptions
from graphmarl.training.run import resume_run
from graphmarl.training.session import execute_run
from graphmarl.training.weights import read_checkpoint


def train_job(job: Job, options: RunOptions) -> None:
    """Start or resume the job's run, and train it to its end. The caller must hold the job's lock."""
    config = load_stored(job.config)
    if (
        compute_job_key(job.config, build_metadata(config, options.plugins, read_checkpoint(config)))
        != job.identity_key
    ):
        raise ConfigError(
            "The code or the scenario has changed since the sweep started. Repeat the command to use the new version."
        )
    if job.run.folder.exists():
        module_keys = config.env.component_class.get_imported_modules(config.env.settings)
        overrides = {f"env_args.{key}": job.config["env_args"][key] for key in module_keys}
        # The plan has already decided which code versions count as this job's.
        resume_run(job.run, replace(options, allow_code_change=True), overrides)
    else:
        execute_run(config, options)


def compute_job_key(config: Mapping[str, Any], metadata: Mapping[str, Any]) -> str:
    """The key of a run's identity, as far as it is known without building the environment."""
    return build_identity(config, metadata).compute_key()
