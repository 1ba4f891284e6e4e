"""Files of tensors, arrays and plain data, which load without running code."""

import io
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphmarl.errors import ConfigError
from graphmarl.tracking.files import open_atomic

_ARRAY_KEY = "numpy.ndarray"  # marks a tensor that stands for an array


class CorruptFileError(ConfigError):
    """A checkpoint file that is unreadable or fails its checksums."""


def save_file(path: Path, value: Any) -> None:
    contents = io.BytesIO()  # torch would report a full disk as an internal error
    torch.save(_encode_value(value), contents)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic(path) as file:
        file.write(contents.getbuffer())


def load_file(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:  # torch writes checksums, but does not check them
                return _decode_value(torch.load(path, map_location="cpu", weights_only=True))
    except zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError:
        pass
    raise CorruptFileError(f"{path} is corrupt, or is not a graphmarl checkpoint.")


def _encode_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encode_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_encode_value, value))
    if isinstance(value, np.ndarray):
        return {_ARRAY_KEY: torch.from_numpy(np.require(value, requirements=("C", "W")))}
    if isinstance(value, torch.Tensor):
        return value.cpu()
    return value.item() if isinstance(value, np.generic) else value


def _decode_value(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            value[_ARRAY_KEY].numpy()
            if _ARRAY_KEY in value
            else {key: _decode_value(item) for key, item in value.items()}
        )
    return type(value)(map(_decode_value, value)) if isinstance(value, list | tuple) else value
