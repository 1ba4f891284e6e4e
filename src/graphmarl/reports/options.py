"""What the user asks of a report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from matplotlib.colors import is_color_like
from pydantic import Field, field_validator

from graphmarl.errors import ConfigError
from graphmarl.reports.statistics import STATISTICS, Statistic
from graphmarl.settings import Settings
from graphmarl.yaml_loader import read_yaml

Inches = Annotated[float, Field(ge=2, le=30)]


class Style(Settings):
    """The file that `--style` names. A method or task is given by its title in the report, or by its name."""

    labels: dict[str, str] = Field(default_factory=dict)
    """New titles for methods and tasks."""
    order: list[str] = Field(default_factory=list)
    """The methods and tasks that come first."""
    colors: dict[str, str] = Field(default_factory=dict)
    """Matplotlib colors for methods."""
    size: tuple[Inches, Inches] | None = None
    """The width and height of the figures of curves."""
    font_size: float = Field(default=8, ge=4, le=24)
    """In points."""
    captions: bool = True
    """Whether figures include their captions."""

    @field_validator("colors")
    @classmethod
    def _check_colors(cls, colors: dict[str, str]) -> dict[str, str]:
        for method, color in colors.items():
            if not is_color_like(color):
                raise ValueError(f'has no valid color for {method!r}. Give a name, or a quoted code such as "#0077bb"')
        return colors

    @classmethod
    def load(cls, path: Path) -> Style:
        if not path.is_file():
            raise ConfigError(f"There is no style file at {path}.")
        values: dict[str, Any] = read_yaml(path)
        return cls.parse({"colors" if key == "colours" else key: value for key, value in values.items()})


@dataclass(frozen=True)
class ReportOptions:
    """The flags of `graphmarl report`. See docs/reports.md.

    Attributes:
        x_axis: "steps", "time" or a flat config key.
        smoothing_window: With None, figures choose their own window and nothing else is smoothed.
        expected_tasks: Names that get a row even if they have no runs.
        expected_methods: Names that get a column even if they have no runs.
    """

    metric: str | None = None
    better: Literal["higher", "lower"] | None = None
    statistic: Statistic = STATISTICS["mean"]
    x_axis: str = "steps"
    smoothing_window: int | None = None
    threshold: float | None = None
    until: int | None = None
    pool_code_versions: bool = False
    style: Style = field(default_factory=Style)
    expected_tasks: tuple[str, ...] = ()
    expected_methods: tuple[str, ...] = ()

    @property
    def x_setting(self) -> str | None:
        """The config key on the x axis, if there is one."""
        return None if self.x_axis in ("steps", "time") else self.x_axis
