"""Validating merged sources against the components that they select, and reporting every error at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphmarl.components import ComponentSpec
from graphmarl.config.schema import Config, RunSettings
from graphmarl.config.sources import ENV_PREFIX, ConfigSource, merge_sources
from graphmarl.errors import MAX_LISTED_ERRORS, ConfigError, abbreviate, format_suggestion
from graphmarl.registry import ROLES
from graphmarl.settings import Settings, is_none_literal

_SEED_KEYS = ("seed", "env_args.seed")
_TOP_LEVEL_ROLES = ("env", "runner", "mac", "learner")


def build_config(
    sources: Sequence[ConfigSource], errors: Sequence[str] = (), hints: Mapping[str, str] | None = None
) -> Config:
    """Merge and validate `sources`, or raise one ConfigError that lists every invalid key.

    Args:
        sources: Later ones override earlier ones.
        errors: The messages of errors that were found earlier, to be reported with the others.
        hints: For an unknown key, a sentence that replaces the spelling suggestion.
    """
    validator = _Validator(merge_sources(sources), list(errors))
    validator.reject_unknown_keys(sources, hints or {})
    specs = {role: validator.resolve_component(role, validator.values.get(role)) for role in _TOP_LEVEL_ROLES}
    run = validator.parse_run_settings(specs["env"])
    if not validator.errors:
        explicit_keys = {key for source in sources if not source.is_default for key in source.values}
        validator.reject_conflicting_declarations(run, explicit_keys)
    if validator.errors:
        raise ConfigError(*dict.fromkeys(validator.errors))
    config = Config(run=run, **specs)
    _check_learner_compatibility(config)
    return config


def collect_declared_keys(
    values: Mapping[str, Any], settings: type[Settings] = RunSettings, prefix: str = ""
) -> set[str]:
    """The keys of `settings` and of the registered components that `values` selects through them."""
    keys = {*_SEED_KEYS, *(prefix + key for key in settings.model_fields)}
    for role, name in _get_selected_names(values, settings).items():
        if name in ROLES[role]:
            keys |= collect_declared_keys(values, ROLES[role][name].Settings, _get_key_prefix(role))
    return keys


def iterate_components() -> Iterator[tuple[str, str, Any]]:
    """The role, name and class of every registered component except the environments. This imports them all."""
    for role, registry in ROLES.items():
        if role != "env":
            yield from ((role, name, registry[name]) for name in registry)


def _check_learner_compatibility(config: Config) -> None:
    """Raise a ConfigError if the learner cannot follow a setting of the environment or of the action selector."""
    learner, mixer = config.learner, config.learner.subcomponents.get("mixer")
    if dict(config.env.settings).get("common_reward") is False and (mixer or learner.name == "coma_learner"):
        component = f"mixer={mixer.name}" if mixer else "learner=coma_learner"
        raise ConfigError(f"{component} learns from one team reward, so it cannot be used with common_reward=False.")
    selector = config.runner.subcomponents.get("action_selector")
    is_unmasked = selector and dict(selector.settings).get("mask_before_softmax") is False
    if (
        is_unmasked
        and not learner.component_class.is_off_policy
        and "mask_before_softmax" not in dict(learner.settings)
    ):
        raise ConfigError(f"The loss of learner={learner.name} does not support mask_before_softmax=False.")


def _get_selected_names(values: Mapping[str, Any], settings: type[Settings]) -> dict[str, str]:
    fields = {role: field for role, field in settings.model_fields.items() if role in ROLES}
    names = {role: values.get(role, None if field.is_required() else field.default) for role, field in fields.items()}
    return {role: str(name) for role, name in names.items() if not is_none_literal(name)}


def _get_key_prefix(role: str) -> str:
    return ENV_PREFIX if role == "env" else ""


class _Validator:
    """Each method appends to `errors` and continues, so that one message lists every invalid key."""

    def __init__(self, values: dict[str, Any], errors: list[str]) -> None:
        self.values, self.errors = values, errors
        self._resolved: list[tuple[str, ComponentSpec]] = []

    def reject_unknown_keys(self, sources: Sequence[ConfigSource], hints: Mapping[str, str]) -> None:
        declared = collect_declared_keys(self.values)
        unresolved_roles = {
            role
            for role in declared & self.values.keys() & ROLES.keys()
            if not is_none_literal(self.values[role]) and self.values[role] not in ROLES[role]
        }
        for index, source in enumerate(sources):
            if source.is_default:
                continue
            # A source may set keys of a component that a later one replaces, as in `--config=qmix with mixer=vdn`.
            accepted = declared | collect_declared_keys(merge_sources(sources[: index + 1]))
            for key in [key for key in source.values if key not in accepted]:
                subject = f"{abbreviate(key)}{source.location}"
                if len(self.errors) >= MAX_LISTED_ERRORS:  # it is only counted, so skip the search for a suggestion
                    self.errors.append(subject)
                elif message := _describe_unknown_key(key, subject, declared, unresolved_roles, hints):
                    self.errors.append(message)

    def resolve_component(self, role: str, name: Any) -> Any:
        """The ComponentSpec of `name`, or None after an error."""
        if name is None:
            return None  # RunSettings reports the missing key
        try:
            component = ROLES[role][str(name)]
        except ConfigError as error:
            self.errors.append(f"{error} If a plugin registers it, add --plugin.")
            return None
        error_count = len(self.errors)
        settings = self._parse_settings(component.Settings, self.values, _get_key_prefix(role))
        if settings is None:
            names: dict[str, Any] = _get_selected_names(self.values, component.Settings)
        else:
            names = {key: value for key, value in settings if key in ROLES}
        subcomponents = {key: self.resolve_component(key, value) for key, value in names.items()}
        if len(self.errors) > error_count:
            return None
        try:
            component.check(settings)
        except ConfigError as error:
            self.errors += error.args
        self._resolved.append((role, spec := ComponentSpec(name, component, settings, subcomponents)))
        return spec

    def parse_run_settings(self, env: ComponentSpec | None) -> Any:
        seeds = [self.values[key] for key in _SEED_KEYS if not is_none_literal(self.values.get(key))]
        if len(set(map(str, seeds))) > 1:
            self.errors.append(
                f"seed={seeds[0]} and env_args.seed={seeds[1]} conflict. A run has one seed: set only `seed`."
            )
        values = self.values | {"seed": seeds[0] if seeds else None}
        if is_none_literal(values["t_max"]):
            values["t_max"] = (
                env.component_class.default_t_max(env.settings) if env else 1
            )  # without env, errors is not empty
        return self._parse_settings(RunSettings, values)

    def reject_conflicting_declarations(self, run: RunSettings, explicit_keys: set[str]) -> None:
        """A stored config has one value for each key, so components that share a key must agree on its value."""
        declarations = {key: ("the run", value) for key, value in run}
        for role, spec in self._resolved:
            for key, parsed_value in spec.settings if role != "env" else ():
                field = spec.component_class.Settings.model_fields[key]
                hides_default = key in RunSettings.model_fields and key not in explicit_keys and not field.is_required()
                owner, value = f"{role}={spec.name}", field.default if hides_default else parsed_value
                first_owner, first_value = declarations.setdefault(key, (owner, value))
                if value != first_value:
                    self.errors.append(
                        f"The key {key!r} has conflicting declarations: it is {abbreviate(first_value)} for "
                        f"{first_owner} and {abbreviate(value)} for {owner}. Rename it in one Settings class."
                    )

    def _parse_settings(self, settings: type[Settings], values: dict[str, Any], prefix: str = "") -> Any:
        own_values = {key: values[prefix + key] for key in settings.model_fields if prefix + key in values}
        try:
            return settings.parse(own_values, prefix)
        except ConfigError as error:
            self.errors += error.args
            return None


def _describe_unknown_key(
    key: str, subject: str, declared: set[str], unresolved_roles: set[str], hints: Mapping[str, str]
) -> str | None:
    """The error message, or None if `key` may belong to a component whose name is itself an error."""
    if key.startswith(ENV_PREFIX):
        env_keys = [name.removeprefix(ENV_PREFIX) for name in declared if name.startswith(ENV_PREFIX)]
        suggestion = format_suggestion(key.removeprefix(ENV_PREFIX), env_keys, ENV_PREFIX)
        return None if "env" in unresolved_roles else f"Unknown key {subject}.{suggestion}"
    if ENV_PREFIX + key in declared:
        return f"Unknown key {subject}. Did you mean {ENV_PREFIX + key!r}?"
    owners = [(role, name) for role, name, component in iterate_components() if key in component.Settings.model_fields]
    if not owners:
        return f"Unknown key {subject}.{hints.get(key) or format_suggestion(key, declared)}"
    if unresolved_roles - {"env"}:
        return None
    return f"The key {subject} belongs to {'='.join(owners[0])}, which this run does not use."
