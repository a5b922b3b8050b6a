"""Label Studio's JSON, JSON-MIN and CSV. Each control of the labelling setup is a tier.

Timeline ranges are frames from 1, the end included. The regions of a sound track are in seconds.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from weakant.datasets.cells import Sheet, plain
from weakant.datasets.folder import without_suffix
from weakant.datasets.formats.annotation import Annotation, LabelFile
from weakant.datasets.linking import Names

_REGIONS = re.compile(r'\s*\[\s*\{.*"(ranges|start)"\s*:', re.DOTALL)
_RATE = re.compile(r"""<Video\b[^>]*\bframerate\s*=\s*["'](\$?[\w.]+)""", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)")


def tasks_of(document: Any) -> list[dict[str, Any]]:
    """The tasks of an export, or none if it is not Label Studio's."""
    items = document if isinstance(document, list) else [document]
    tasks = [_as_task(item) for item in items if isinstance(item, dict)]
    return tasks if any("data" in task and task.get("annotations") for task in tasks) else []


def read_tasks(file: LabelFile, tasks: list[dict[str, Any]]) -> Iterator[Annotation]:
    for number, task in enumerate(_joined(tasks), 1):
        done = [a for a in task.get("annotations") or [] if not a.get("was_cancelled")]
        if not done:
            continue
        entry = Annotation(f"task {task.get('id', number)}", _video(task["data"]))
        done.sort(key=lambda a: (bool(a.get("ground_truth")), str(a.get("updated_at") or "")))
        yield from (entry._replace(left_out="earlier_annotations") for _ in done[:-1])
        for result in done[-1]["result"]:
            if "value" in result:  # a relation has none
                tiered = entry._replace(tier=str(result.get("from_name", "")))
                yield from _entries(file, tiered, result["value"], _stated_rate(task))


def is_export(grid: Sheet) -> bool:
    return any(_REGIONS.match(cell) for cells in grid.head for cell in cells)


def read_export(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    header = grid.likeliest_header({"id": ["id"], "annotation": ["annotation_id"]})
    tasks = []
    for row in grid.table({name: [name] for name in header if plain(name)}, header[:1]).rows:
        item = {name: json.loads(c) if _REGIONS.match(c) else c for name, c in row.cells.items()}
        tasks.append(_as_task(item))
    yield from read_tasks(file, tasks)


def _as_task(item: dict[str, Any]) -> dict[str, Any]:
    """A task in the full export's form, from any of the forms that Label Studio writes."""
    if "annotations" in item:
        return item
    if isinstance(item.get("task"), dict):  # sent to a webhook, or saved to cloud storage
        project = item.get("project")
        setup = project.get("label_config") if isinstance(project, dict) else ""
        annotation = item.get("annotation", item)
        return {**item["task"], "annotations": [annotation], "label_config": setup}
    results = [
        {"from_name": name, "value": region}
        for name, regions in item.items()
        if isinstance(regions, list)
        for region in regions
        if isinstance(region, dict) and ("ranges" in region or {"start", "labels"} <= set(region))
    ]
    annotations = [{"result": results, "updated_at": item.get("updated_at")}] if results else []
    return {"data": item, "annotations": annotations} | ({"id": item["id"]} if item.get("id") else {})


def _joined(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The short exports repeat a task for each of its annotations."""
    found: dict[Any, dict[str, Any]] = {}
    for number, task in enumerate(tasks):
        key = (str(task["id"]), _video(task["data"])) if "id" in task else number
        joined = found.setdefault(key, task | {"annotations": []})
        joined["annotations"] += task.get("annotations") or []
    return list(found.values())


def _video(data: dict[str, Any]) -> Names:
    texts = {key: text for key, text in data.items() if isinstance(text, str) and text}
    paths = {key: unquote(text.rpartition("?d=")[2].partition("?")[0]) for key, text in texts.items()}
    videos = [path for path in paths.values() if without_suffix(path) != path.removeprefix("./")]
    videos += [path for key, path in paths.items() if "video" in key.lower()]
    if not videos:
        return ("",)
    if "/upload/" not in videos[0]:
        return (videos[0],)
    name = _UPLOAD_PREFIX.sub("", videos[0]).rpartition("/")[2]
    return f"/{name}", f"/{name.replace('_', ' ')}", videos[0]  # an upload's spaces become underscores


def _stated_rate(task: dict[str, Any]) -> float | None:
    if stated := _RATE.search(task.get("label_config") or ""):
        with suppress(ValueError, KeyError):
            return float(task["data"][stated[1][1:]] if stated[1].startswith("$") else stated[1])
    return None


def _entries(
    file: LabelFile, entry: Annotation, value: dict[str, Any], rate: float | None
) -> Iterator[Annotation]:
    labels = [str(label) for label in value.get("timelinelabels") or value.get("labels") or [""]]
    if "ranges" in value:
        spans = [(int(span["start"]) - 1, int(span["end"])) for span in value["ranges"]]
        for first, after in spans:
            for label in labels:
                if rate and not file.data.fps:
                    yield entry._replace(start=first / rate, stop=after / rate, label=label)
                else:
                    yield entry._replace(start=first, stop=after, label=label, in_frames=True)
        if not (rate or file.data.fps or file.notes):
            file.notes.append(
                "Assumed that Label Studio counted the video's own frames. It counts at the frameRate of "
                "the labelling setup, which is 24 unless it was set: if the two differ, give it as --fps."
            )
    elif "start" in value and "text" not in value:
        for label in labels:
            yield entry._replace(start=float(value["start"]), stop=float(value["end"]), label=label)
    elif "sequence" in value:
        yield entry._replace(tier="", left_out="tracked_boxes")
