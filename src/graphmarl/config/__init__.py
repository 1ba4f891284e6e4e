"""From YAML files and overrides to one checked, typed, frozen config."""
