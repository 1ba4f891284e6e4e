"""Reading the curves that PyMARL and its forks store with Sacred."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmarl.errors import ConfigError
from graphmarl.tracking.curves import Curve


def read_sacred_curves(directory: Path) -> dict[str, Curve]:
    """Read metrics.json and info.json. Sacred rewrites them in place, so a kill can leave one empty or truncated."""
    paths = [directory / "metrics.json", directory / "info.json"]
    stores = [_read_store(path) for path in paths]
    if None in stores and not any(stores):
        raise ConfigError(f"{paths[stores.index(None)]} is corrupt.")
    return parse_sacred_curves(*(store or {} for store in stores))


def parse_sacred_curves(metrics: Mapping[str, Any], info: Mapping[str, Any]) -> dict[str, Curve]:
    """Merge Sacred's two stores, taking the longer copy of each curve.

    EPyMARL fills both. PyMARL fills only `info`, with each curve's steps under NAME_T.
    """
    candidates = [
        (name, _build_curve(curve.get("steps"), curve.get("values"), curve.get("timestamps") or []))
        for name, curve in metrics.items()
        if isinstance(curve, Mapping)
    ]
    candidates += [(name, _build_curve(info.get(f"{name}_T"), values, [])) for name, values in info.items()]
    curves: dict[str, Curve] = {}
    for name, curve in candidates:
        if len(curve["steps"]) > (len(curves[name]["steps"]) if name in curves else 0):
            curves[name] = curve
    return curves


def _read_store(path: Path) -> dict[str, Any] | None:
    """Empty if the file does not exist, and None if it does not hold a JSON object."""
    try:
        store = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError, RecursionError:
        return None
    return store if isinstance(store, dict) else None


def _build_curve(steps: Any, values: Any, timestamps: Sequence[str]) -> Curve:
    points = list(zip(steps, values, strict=False)) if isinstance(steps, list) and isinstance(values, list) else []
    return {
        "steps": [int(_parse_number(step) or 0) for step, _ in points],
        "values": [_parse_number(value) for _, value in points],
        "timestamps": list(timestamps[: len(points)]),
    }


def _parse_number(value: Any) -> float | None:
    """jsonpickle writes a NumPy scalar as an object. It is read here as data, and never instantiated."""
    value = value.get("value") if isinstance(value, Mapping) else value
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
