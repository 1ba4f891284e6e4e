"""Finding the StarCraft II installation that a run uses, and checking that it is complete."""

import os
from importlib import metadata
from pathlib import Path

from graphmarl.errors import ConfigError

# Each version needs its own data directory, so install_sc2.sh puts a second one into SC2PATH/OtherVersions/<version>.
_OTHER_VERSIONS_DIRECTORY = "OtherVersions"
_INSTALLER_BUILDS = {"4.10": 75689, "4.6.2": 69232}


def find_game_directory(game_version: str | None, package: str, simulator_name: str) -> Path:
    """Return the directory of `game_version`, or of the newest version if that is None.

    Raises a ConfigError unless the game, SMAC's maps, pysc2 and `package` are installed. The message offers
    `--env-config=<simulator_name>` as the alternative.
    """
    root = Path(os.environ.get("SC2PATH") or "~/StarCraftII").expanduser().absolute()
    candidates = [root, *sorted((root / _OTHER_VERSIONS_DIRECTORY).glob("*"))]
    if game_version in (None, "latest"):
        directory = max(candidates, key=lambda candidate: max(_list_builds(candidate), default=0))
    else:  # pysc2 rejects a version that `root` does not have
        directory = next((path for path in candidates if path.name == str(game_version).removesuffix(".0")), root)
    builds = _list_builds(directory)
    missing_packages = [name for name in (package, "pysc2") if not any(metadata.distributions(name=name))]
    problems = {
        f"the game is not in {directory} (set SC2PATH if it is elsewhere)": not builds,
        f"SMAC's maps are not in {directory / 'Maps' / 'SMAC_Maps'}": not list_map_names(directory),
        f"Python does not have {' or '.join(missing_packages)}": bool(missing_packages),
    }
    if any(problems.values()):
        raise ConfigError(
            f"Cannot start StarCraft II: {'; '.join(text for text, is_present in problems.items() if is_present)}. "
            f"Run ./install_sc2.sh, or use the built-in simulator with --env-config={simulator_name}."
        )
    if game_version is None and builds >= set(_INSTALLER_BUILDS.values()):
        raise ConfigError(
            f"{directory} holds both 4.10 and 4.6.2, so one version's executable could load the other's data. "
            "Remove that directory, and run ./install_sc2.sh once for each version."
        )
    return directory


def list_map_names(game_directory: Path) -> list[str]:
    return [file.stem for file in (game_directory / "Maps" / "SMAC_Maps").glob("*.SC2Map")]


def _list_builds(game_directory: Path) -> set[int]:
    numbers = (path.name.removeprefix("Base") for path in game_directory.glob("Versions/Base*"))
    return {int(number) for number in numbers if number.isdecimal()}
