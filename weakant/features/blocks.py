"""Bring the frames that a pass wants from a video, a block at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from weakant.features.extractor import Frame, View
from weakant.features.one_pass import OnePass
from weakant.machine import cores, return_freed_memory
from weakant.video.timeline import Timeline

if TYPE_CHECKING:  # a stage with nothing to do never loads FFmpeg
    from weakant.video.picture import Picture
    from weakant.video.reader import Video

_BLOCK_FRAMES = 1024  # bounds the values that a block holds, as the bytes bound its images
_FIRST_BLOCK_FRAMES = 32  # blocks double from this, so that the first answer comes early
_BLOCK_BYTES_A_CORE, _MOST_BLOCK_BYTES = 1 << 26, 1 << 30
_BLOCKS_A_TRIM = 6  # pages that were returned take time to come back


def views_of(rgb: np.ndarray, views: Iterable[View], timeline: Timeline) -> dict[View, np.ndarray]:
    """On the grid every view comes from the full RGB frame, which is all that a caller can push."""
    images = {}
    for view in views:
        image = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if view.grey else rgb
        size = view.size(timeline)
        if size != image.shape[1::-1]:
            method = cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR
            image = cv2.resize(image, size, interpolation=method)
        images[view] = image
    return images


def blocks(
    one_pass: OnePass, timeline: Timeline, open_video: Callable[[], "Video"]
) -> Generator[list[Frame], None, None]:
    """The wanted frames, in one decoding pass. The next block is decoded while this one is in use."""
    with ThreadPoolExecutor(1) as thread:
        rest = _blocks(one_pass, timeline, open_video)
        coming, done = thread.submit(next, rest, None), 0
        while block := coming.result():
            coming = thread.submit(next, rest, None)
            yield block
            done += 1
            if done % _BLOCKS_A_TRIM == 0:
                return_freed_memory()


def _blocks(
    one_pass: OnePass, timeline: Timeline, open_video: Callable[[], "Video"]
) -> Iterator[list[Frame]]:
    views = {index: [view for view in each if view] for index, each in sorted(one_pass.wanted.items())}
    sizes = {index: sum(_bytes(view, timeline) for view in each) for index, each in views.items() if each}
    on_grid = any(extractor.on_grid for extractor in one_pass.extractors.values())
    decoded: Iterator[dict[View, np.ndarray] | None] = iter(())
    if sizes:
        convert = partial(_images, views, timeline, on_grid)
        decoded = open_video().decode(list(sizes), convert, sum(sizes.values()) // len(sizes))

    most_bytes = min(cores() * _BLOCK_BYTES_A_CORE, _MOST_BLOCK_BYTES)
    block, held, most_frames = [], 0, _FIRST_BLOCK_FRAMES
    for index in views:
        images = next(decoded) if index in sizes else {}
        block.append(Frame(index, float(timeline.times_s[index]), images or {}, damaged=images is None))
        held += sizes.get(index, 0)
        if held >= most_bytes or len(block) == most_frames:
            yield block
            block, held, most_frames = [], 0, min(2 * most_frames, _BLOCK_FRAMES)
    if block:
        yield block


def _bytes(view: View, timeline: Timeline) -> int:
    width, height = view.size(timeline)
    return width * height * (1 if view.grey else 3)


def _images(
    views: dict[int, list[View]], timeline: Timeline, on_grid: bool, index: int, picture: "Picture"
) -> dict[View, np.ndarray]:
    if on_grid:
        return views_of(picture.image(), views[index], timeline)
    return {view: picture.image(view.size(timeline), grey=view.grey) for view in views[index]}
