"""The base class of components, and the tree of components that a config selects."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from graphmarl.errors import ConfigError
from graphmarl.settings import Settings


class Component:
    """A class that a registry holds. It receives an instance of its own `Settings` and no other config keys."""

    Settings: type[Settings] = Settings
    renamed_members: ClassVar[dict[str, str]] = {}  # former names, whose overrides would silently have no effect

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for base_class in cls.__mro__[1:]:
            for old_name, new_name in vars(base_class).get("renamed_members", {}).items():
                if old_name in vars(cls) and new_name not in vars(cls):
                    raise ConfigError(f"{cls.__name__}.{old_name} is not used. Override {new_name}: see CHANGELOG.md.")

    @classmethod
    def check(cls, settings: Any) -> None:
        """Raise a ConfigError if the subcomponents that `settings` selects are incompatible with this component.

        Args:
            settings: A validated instance of `cls.Settings`.
        """


@dataclass(frozen=True)
class ComponentSpec:
    """A component that a config selects.

    Attributes:
        name: Its name in the registry.
        component_class: Its class.
        settings: An instance of `component_class.Settings`.
        subcomponents: The subcomponent that `settings` selects for each role, such as "mixer". None is `mixer: null`.
    """

    name: str
    component_class: Any
    settings: Settings
    subcomponents: dict[str, ComponentSpec | None] = field(default_factory=dict)

    def build(self, *arguments: Any) -> Any:
        """Return `component_class(settings, *arguments, **subcomponents)`, which builds the subcomponents."""
        return self.component_class(self.settings, *arguments, **self.subcomponents)

    def replace_settings(self, **values: Any) -> ComponentSpec:
        """A copy whose settings have `values`, which are not validated."""
        return replace(self, settings=self.settings.model_copy(update=values))

    def list_components(self) -> list[ComponentSpec]:
        """This component and all its subcomponents, in pre-order."""
        return [self, *(spec for child in self.subcomponents.values() if child for spec in child.list_components())]
