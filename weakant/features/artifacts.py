"""Versioned HDF5 and Zarr files. Each holds its recipe, and nothing that varies from run to run."""

import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from weakant.errors import WeakantError
from weakant.files import check_format

FORMAT = 1
_SHARD_BYTES, _CHUNK_BYTES = 1 << 28, 1 << 22  # before compression


def write_features(path: Path, recipe: Mapping[str, Any], **arrays: np.ndarray) -> None:
    """Contiguous, uncompressed datasets, which `read_features` can map."""
    import h5py

    image = io.BytesIO()  # HDF5 does not survive a full disk; a plain write just fails
    with h5py.File(image, "w") as file:
        file.attrs.update(format=FORMAT, recipe=json.dumps(recipe, sort_keys=True))
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise WeakantError(f"{name} are not all finite; try runtime.precision: float32")
            file[name] = array
    path.write_bytes(image.getbuffer())


def read_features(path: Path) -> dict[str, np.ndarray]:
    """Every dataset of a file, mapped rather than loaded."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs.get("format"), FORMAT)
            return {
                name: np.memmap(path, data.dtype, "r", data.id.get_offset(), data.shape)
                if data.size
                else data[...]
                for name, data in file.items()
            }
    except OSError as error:
        raise WeakantError(f"{path} cannot be read as HDF5: {error}") from None


def read_recipe(path: Path) -> dict[str, Any]:
    if path.suffix == ".zarr":
        return read_group(path).attrs["recipe"]
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return json.loads(file.attrs["recipe"])


def create_group(path: Path, recipe: Mapping[str, Any], **attributes: Any) -> Any:
    import zarr

    return zarr.create_group(path, attributes={"format": FORMAT, "recipe": recipe, **attributes})


def write_array(group: Any, name: str, array: np.ndarray) -> None:
    rows = Rows(group, name, array.shape[1:], array.dtype)
    rows.append(array)
    rows.close()


class Rows:
    """An array that arrives in blocks of rows. It is written a shard at a time, so memory is bounded."""

    def __init__(self, group: Any, name: str, row_shape: tuple[int, ...], dtype: Any) -> None:
        self._group, self._name = group, name
        self._chunk = max(1, _CHUNK_BYTES // (math.prod(row_shape) * np.dtype(dtype).itemsize))
        self._shard = np.empty((self._chunk * (_SHARD_BYTES // _CHUNK_BYTES), *row_shape), dtype)
        self._array: Any = None
        self._filled = 0

    def append(self, block: np.ndarray) -> None:
        while len(block):
            part, block = np.split(block, [len(self._shard) - self._filled])
            self._shard[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            if self._filled == len(self._shard):
                self._flush()

    def close(self) -> None:
        if self._filled or self._array is None:
            self._flush()

    def _flush(self) -> None:
        from zarr.codecs import ZstdCodec

        row_shape = self._shard.shape[1:]
        if self._array is None:  # an array of less than a shard gets chunks and a shard to fit
            chunk = max(1, min(self._filled, self._chunk))
            self._array = self._group.create_array(
                self._name,
                shape=(0, *row_shape),
                dtype=self._shard.dtype,
                chunks=(chunk, *row_shape),
                shards=(chunk * max(1, math.ceil(self._filled / chunk)), *row_shape),
                compressors=ZstdCodec(level=1, checksum=True),
                config={"write_empty_chunks": True},  # so that a missing shard always means damage
            )
        if self._filled:
            self._array.append(self._shard[: self._filled])
        self._filled = 0


def read_group(path: Path) -> Any:
    import zarr

    group = zarr.open_group(path, mode="r")
    check_format(path, group.attrs.get("format"), FORMAT)
    return group
