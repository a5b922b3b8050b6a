"""A folder of short videos, and reading label files against it."""

import json
from functools import partial

from tests.support import numbered
from tests.support.projects import settings
from weakant.datasets.sources import read_with_media
from weakant.video.source import probe


class Study:
    def __init__(self, folder):
        self.folder = folder
        self.film("soup.mp4")

    def film(self, *names):
        """Each lasts 6 s, at 10 frames a second."""
        for name in names:
            numbered.write(self.folder / "videos" / name, 60, 10)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")

    def dataset(self, name, content=None, **data):
        if content is not None:
            self.write(name, content)
        data = {"segments": name, "videos": "videos", **data}
        params = settings({f"data.{key}": value for key, value in data.items()})
        return read_with_media(params, self.folder, partial(probe, fps=params.data.fps))[0]

    def read(self, name, content=None, **data):
        return [segment[:4] for segment in self.dataset(name, content, **data).segments]
