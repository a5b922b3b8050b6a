"""Work out each video's store keys, and what one pass over it should compute."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from weakant.backbones.backbone import Backbone
from weakant.errors import WeakantError
from weakant.features import registry
from weakant.features.declaration import Feature, VideoFiles
from weakant.features.extractor import Recipe
from weakant.features.registry import FEATURES
from weakant.features.timeline import TIMELINE
from weakant.files import digest_of, read_json
from weakant.pipeline.project import Project
from weakant.pipeline.store import Artifact, Entry, damaged
from weakant.video.timeline import Window

SUMMARY = "summary.json"  # beside the timelines: each one's digest and duration


@dataclass(frozen=True)
class Job:
    """All that a worker needs for one video."""

    video: str
    root: Path
    files: dict[str, tuple[Path, str]]  # the user's, with the digest that each had at `ingest`
    notes: dict[str, Any]
    windows: list[Window]
    recipes: dict[str, Recipe]
    entries: dict[str, Entry]  # to be made, each after its inputs
    stored: dict[str, Artifact] = field(default_factory=dict)  # the timeline, and inputs that are finished
    backbones: dict[str, Backbone] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.windows)


def key(feature: Feature, recipe: Recipe, source: Mapping[str, Any], windows: list[Window]) -> str:
    """`source` has the digests of the video's files and timeline, and the notes on them."""
    if feature is TIMELINE:
        return digest_of([recipe, source["video"], source.get("fps")])
    if feature.extractor is None:
        return digest_of([recipe, source["features"], windows])
    tar = source.get("flow") if "flow" in feature.files else None
    return digest_of([recipe, source["video"], tar, source["timeline"], None if recipe["rate"] else windows])


class Jobs:
    """Everything here comes from the outs of `ingest` and `plan`."""

    def __init__(self, project: Project, outs_of: Project | None = None) -> None:
        """The outs of the features may be those of another project with the same store."""
        self.project, self.windows, self._outs_of = project, project.windows(), outs_of or project
        self.recipes = {name: recipe for name in FEATURES if (recipe := project.recipe(name))}
        self._published: dict[str, dict[str, Artifact]] = {}

    def entry(self, name: str, video: str) -> Entry:
        feature, source = FEATURES[name], {**self._videos[video], "features": self._features.get(video)}
        if feature.extractor:
            source["timeline"] = self.summary[video]["digest"]
        folder = key(feature, self.recipes[name], source, self.windows[video])
        return Entry(self.project.store / name / folder, feature.suffix)

    def job(self, name: str, video: str) -> Job:
        """Make `name`. If that decodes the video, also every heavy feature that is due."""
        due, stored = {name}, {}
        if FEATURES[name].extractor:
            stored[TIMELINE.name] = self._timeline(video)
            self._add_inputs(name, video, due, stored, check=False)
        if any(FEATURES[other].decodes for other in due):
            for other in self.recipes:
                if FEATURES[other].is_heavy and other not in due and not self.finished(other, video):
                    due.add(other)
                    self._add_inputs(other, video, due, stored, check=True)

        source, contents = self.files_of(video), {k: v for k, v in self._videos[video].items() if k != "fps"}
        if "features" in FEATURES[name].files:
            contents = {"features": self._features[video]["content"]}
        backbones = registry.backbones(self.project.params)
        return Job(
            video=video,
            root=self.project.root,
            files={kind: (source.files[kind], found) for kind, found in contents.items()},
            notes=dict(source.notes),
            windows=self.windows[video],
            recipes=self.recipes,
            entries={other: self.entry(other, video) for other in self.recipes if other in due},
            stored=stored,
            backbones={other: backbones[other] for other in due if other in backbones},
        )

    def files_of(self, video: str) -> VideoFiles:
        files = {kind: self.project.root / place for kind, place in self._locations[video].items()}
        notes = {"fps": self._videos[video].get("fps"), **self._features.get(video, {}).get("notes", {})}
        return VideoFiles(files, notes, self.windows[video])

    def _add_inputs(
        self, name: str, video: str, due: set[str], stored: dict[str, Artifact], *, check: bool
    ) -> None:
        for other in FEATURES[name].inputs:
            if other in due or other in stored:
                continue
            if found := self.finished(other, video, check=check):
                stored[other] = found
            else:
                due.add(other)
                self._add_inputs(other, video, due, stored, check=True)

    def finished(self, name: str, video: str, *, check: bool = False) -> Artifact | None:
        """The artifact in its out, which may have come from a DVC remote, or else in the store."""
        entry = self.entry(name, video)
        for found in self._out(name).get(video), entry.unchecked():
            if found and found.key == entry.key and not (check and damaged(found.path, found.manifest)):
                return found
        return None

    def _timeline(self, video: str) -> Artifact:
        found = self._out(TIMELINE.name).get(video)
        if not found or found.key != self.entry(TIMELINE.name, video).key:
            raise WeakantError(f"data/decode is out of date for {video}; run `dvc repro`")
        return found

    def _out(self, name: str) -> dict[str, Artifact]:
        if name not in self._published:
            self._published[name] = {}
            with suppress(FileNotFoundError, ValueError):
                self._published[name] = self._outs_of.published(name)
        return self._published[name]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """By video, `timeline.summary`."""
        found = read_json(self.project.data / TIMELINE.folder / SUMMARY)
        if missing := self.windows.keys() - found.keys():
            raise WeakantError(f"data/decode is out of date for {min(missing)}; run `dvc repro`")
        return found

    @cached_property
    def _videos(self) -> dict[str, Any]:
        return self.project.ingested("videos")

    @cached_property
    def _features(self) -> dict[str, Any]:
        return self.project.ingested("features")

    @cached_property
    def _locations(self) -> dict[str, Any]:
        return self.project.ingested("locations")
