"""Link the names in label files, which may be another computer's paths, to the videos that are here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from weakant.datasets.folder import Folder, without_suffix
from weakant.datasets.records import Media, Request
from weakant.errors import WeakantError

Names = tuple[str, ...]  # that a video may go by, the likeliest first
_ELSEWHERE = re.compile(r"[a-zA-Z][a-zA-Z0-9]*:[/\\]|[/\\~]|\.\.")  # how an address or outside path begins


class _Match(NamedTuple):
    paths: list[str]  # below the folder of videos
    dropped: tuple[str, ...] | None  # the leading folders of the name, where it only fits without them
    depth: int  # how many parts of the name fit


class Videos:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.folder = Folder(request.path("videos")) if request.probe else None
        self.media: dict[str, Media] = {}

    def find(self, names: Names) -> Path | None:
        match = self._match(names)
        return self.folder.root / match.paths[0] if self.folder and match and len(match.paths) == 1 else None

    def duration_s(self, names: Names) -> float | None:
        path = self.find(names)
        return self.request.probe(path)[0] if path and self.request.probe else None

    @cached_property
    def has_image_folders(self) -> bool:
        try:
            folder = self.folder or Folder(self.request.path("videos"))
        except WeakantError:  # the labels are read by themselves
            return False
        return any((folder.root / path).is_dir() for path in folder.videos())

    def link(self, places: Mapping[Names, str], needed: set[Names]) -> dict[Names, str]:
        """What results call each video. `places` says where each is first named; `needed` have segments."""
        matches = {names: match for names in places if (match := self._match(names))}
        self._settle_rivals(matches, places)
        linked = _own_names([names for names in places if names not in matches])
        if self.folder is None:
            return linked
        for names, video in linked.items():
            is_wanted = video and names in needed and self.request.needs_videos
            if is_wanted and video not in self.request.reported_missing:
                self.request.reported_missing.add(video)
                self.request.faults.append(
                    f"{places[names]}: there is no video {names[0]!r} in {self.folder.root}"
                )
        for names, (paths, _, _) in matches.items():
            linked[names] = self.folder.name(paths[0])
            self.media[linked[names]] = Media(self.folder.root / paths[0])
            if len(paths) > 1:
                self.request.faults.append(
                    f"{places[names]}: {names[0]!r} could be {' or '.join(paths)}; write one of those"
                )
        return linked

    def _match(self, names: Names) -> _Match | None:
        if self.folder is None:
            return None
        for name in _spellings(names):
            parts = _parts(name)
            if paths := self.folder.matches(name):
                return _Match(paths, None, len(parts))
            is_outside = bool(_ELSEWHERE.match(name))
            for cut in range(len(parts)):
                tail = "/".join(parts[cut:])
                paths = self.folder.matches(tail)
                if is_outside:  # it may have been converted since
                    paths = paths or self.folder.matches(without_suffix(tail))
                else:  # day2/a.mp4 may be a.mp4, but not day1/a.mp4
                    paths = [path for path in paths if len(_parts(path)) == len(parts) - cut]
                if paths:
                    return _Match(paths, tuple(parts[:cut]), len(parts) - cut)
        return None

    def _settle_rivals(self, matches: dict[Names, _Match], places: Mapping[Names, str]) -> None:
        """`D:/day1/a.mp4` and `D:/day2/a.mp4` are two videos, even if only one `a.mp4` is here."""
        claims: dict[str, list[Names]] = defaultdict(list)
        for names, match in matches.items():
            if len(match.paths) == 1:
                claims[match.paths[0]].append(names)
        for path, rivals in claims.items():
            fitting = len(_parts(path))
            whole = [n for n in rivals if matches[n].dropped is None or matches[n].depth >= fitting]
            for names in rivals:
                if whole and names not in whole:
                    del matches[names]
            by_top: dict[tuple[str, ...], Names] = {}  # paths that begin alike are on one computer
            for names in whole or rivals:
                if dropped := matches[names].dropped:
                    first = by_top.setdefault(dropped[:-1], names)
                    if matches[first].dropped != dropped:
                        self.request.faults.append(
                            f"{places[names]}: both {first[0]!r} and {names[0]!r} could be {path}; "
                            "keep the videos in folders with those names"
                        )


def _spellings(names: Names) -> Iterator[str]:
    for name in names:
        yield name
        if "://" in name or name.startswith("file:"):
            yield unquote(name.partition("?")[0])


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]


def _own_names(unmatched: list[Names]) -> dict[Names, str]:
    """For videos that are not here: the name as written, or the last part of an outside path if unique."""
    whole, short = {}, {}
    sharing: dict[str, set[str]] = defaultdict(set)
    for names in unmatched:
        *_, name = _spellings(names[:1])
        whole[names] = without_suffix(name)
        short[names] = whole[names].rpartition("/")[2] if _ELSEWHERE.match(name) else whole[names]
        sharing[short[names].casefold()].add(whole[names].casefold())
    spellings: dict[str, str] = {}
    found = {}
    for names in unmatched:
        name = short[names] if len(sharing[short[names].casefold()]) == 1 else whole[names]
        found[names] = spellings.setdefault(name.casefold(), name)
    return found
