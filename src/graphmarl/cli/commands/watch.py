from argparse import Namespace

from graphmarl.cli.arguments import parse_overrides
from graphmarl.errors import ConfigError
from graphmarl.tracking.files import open_atomic
from graphmarl.tracking.run_directory import Run
from graphmarl.training.run import build_evaluation_config
from graphmarl.viewer import gif, html
from graphmarl.viewer.drawing import build_animation
from graphmarl.viewer.recording import record_episode

_ENCODERS = {".gif": gif.encode, ".html": html.encode, ".htm": html.encode}


def run(options: Namespace) -> None:
    source = Run.find(options.run, options.results)
    output_path = (options.out or source.folder / "episode.gif").expanduser()
    if output_path.suffix.lower() not in _ENCODERS:
        raise ConfigError(f"--out should end in .gif or .html, and {output_path.name} does not.")
    one_episode = {"test_nepisode": 1, "batch_size_run": 1, "use_cuda": False}
    episode = record_episode(
        build_evaluation_config(source, parse_overrides(options.arguments) | one_episode, options.env_config)
    )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic(output_path) as file:
        file.write(_ENCODERS[output_path.suffix.lower()](build_animation(episode)))
    print(f"{episode.title}: {len(episode.steps) - 1} steps, {episode.outcome}.\nEpisode: {output_path}")
