"""Versioned HDF5 and Zarr files. Each holds its recipe, and nothing that varies from run to run."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from weakant.errors import WeakantError
from weakant.files import check_format
from weakant.video.timeline import Timeline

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


def create_group(path: Path, recipe: Mapping[str, Any], **attributes: Any) -> Any:
    import zarr

    return zarr.create_group(path, attributes={"format": FORMAT, "recipe": recipe, **attributes})


def write_array(group: Any, name: str, array: np.ndarray) -> None:
    write_rows(group, name, [array], shape=array.shape, dtype=array.dtype)


def write_rows(
    group: Any, name: str, blocks: Iterable[np.ndarray], *, shape: tuple[int, ...], dtype: Any
) -> None:
    """Write an array that arrives in blocks of rows, a shard at a time and so in bounded memory."""
    from zarr.codecs import ZstdCodec

    row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
    chunk = max(1, min(shape[0], _CHUNK_BYTES // row_bytes))
    shard = chunk * max(1, min(math.ceil(shape[0] / chunk), _SHARD_BYTES // _CHUNK_BYTES))
    array = group.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=(chunk, *shape[1:]),
        shards=(shard, *shape[1:]),
        compressors=ZstdCodec(level=1, checksum=True),
        config={"write_empty_chunks": True},  # so that a missing shard always means damage
    )
    buffer, count = np.empty((shard, *shape[1:]), dtype), 0
    for block in blocks:
        while len(block):
            part, block = np.split(block, [shard - count % shard])
            buffer[count % shard :][: len(part)] = part
            count += len(part)
            if count % shard == 0 or count == shape[0]:
                first = (count - 1) // shard * shard
                array[first:count] = buffer[: count - first]
    assert count == shape[0], (name, count, shape)


def read_group(path: Path) -> Any:
    import zarr

    group = zarr.open_group(path, mode="r")
    check_format(path, group.attrs.get("format"), FORMAT)
    return group


def read_timeline(path: Path) -> Timeline:
    group = read_group(path)
    arrays = {name: group[name][...] for name in ("times_s", "stamps", "entry_points")}
    return Timeline(**arrays, **group.attrs["video"])
