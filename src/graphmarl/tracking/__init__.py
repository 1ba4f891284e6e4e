"""The run directory: writing it through Sacred, and reading it back."""
