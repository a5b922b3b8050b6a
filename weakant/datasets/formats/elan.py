"""ELAN's own files (EAF): tiers of annotations between time slots, in milliseconds."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from weakant.datasets.formats.annotation import Annotation, LabelFile
from weakant.datasets.linking import Names

PREDICTION_TYPE = "weakant prediction"  # of the tiers that `weakant predict` writes beside the actions
_SOUND = {".wav", ".mp3", ".m4a", ".flac", ".ogg", ".aiff"}

Span = tuple[float, float] | None  # None: it is not aligned with the media


def read(file: LabelFile, root: Element) -> Iterator[Annotation]:
    header = root.find("HEADER")
    if header is not None and header.get("TIME_UNITS", "milliseconds") != "milliseconds":
        raise ValueError(f"its times are in {header.get('TIME_UNITS')}, not milliseconds")
    video, origin_ms = _media(file, root)
    spans = _spans(root)
    for tier in root.iter("TIER"):
        for annotation in tier.iterfind("ANNOTATION/*"):
            name = annotation.attrib["ANNOTATION_ID"]
            entry = Annotation(
                f"annotation {name}",
                video,
                label=annotation.findtext("ANNOTATION_VALUE", ""),
                tier=tier.attrib["TIER_ID"],
                subject=tier.get("PARTICIPANT", ""),
                on_request=tier.get("LINGUISTIC_TYPE_REF") == PREDICTION_TYPE,
            )
            if span := spans.get(name):
                yield entry._replace(start=(span[0] + origin_ms) / 1000, stop=(span[1] + origin_ms) / 1000)
            else:
                yield entry._replace(faults=("it has no time; align it with the video in ELAN",))


def _media(file: LabelFile, root: Element) -> tuple[Names, float]:
    """The first linked video, and the time in it at which the annotations' clock starts."""
    linked = root.findall("HEADER/MEDIA_DESCRIPTOR")
    if not linked:
        return file.own_video, 0
    media = min(linked, key=_is_sound)
    names = [name for name in map(media.get, ("MEDIA_URL", "RELATIVE_MEDIA_URL")) if name]
    if _is_sound(media):
        names = [name.rpartition(".")[0] for name in names]
    return (*names, *file.own_video), float(media.get("TIME_ORIGIN", 0))


def _is_sound(media: Element) -> bool:
    suffix = PurePosixPath(media.get("MEDIA_URL", "")).suffix.lower()
    return media.get("MIME_TYPE", "").startswith("audio") or suffix in _SOUND


def _spans(root: Element) -> dict[str, Span]:
    """By annotation. As ELAN shows them, the parts of a parent that have no times share it evenly."""
    slots = {
        slot.attrib["TIME_SLOT_ID"]: float(slot.attrib["TIME_VALUE"])
        for slot in root.iter("TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    spans: dict[str, Span] = {}
    for tier in _parents_first(root):
        aligned = {
            a.attrib["ANNOTATION_ID"]: (a.attrib["TIME_SLOT_REF1"], a.attrib["TIME_SLOT_REF2"])
            for a in tier.iter("ALIGNABLE_ANNOTATION")
        }
        _fill_slots(slots, dict(aligned.values()))
        for name, (start, stop) in aligned.items():
            spans[name] = (slots[start], slots[stop]) if start in slots and stop in slots else None
        parts = defaultdict(list)
        for annotation in tier.iter("REF_ANNOTATION"):
            parts[annotation.attrib["ANNOTATION_REF"]].append(annotation.attrib["ANNOTATION_ID"])
        for parent, names in parts.items():
            if whole := spans.get(parent):
                step = (whole[1] - whole[0]) / len(names)
                spans |= {n: (whole[0] + i * step, whole[0] + (i + 1) * step) for i, n in enumerate(names)}
    return spans


def _parents_first(root: Element) -> list[Element]:
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iter("TIER")}

    def depth(tier: Element) -> int:
        parent = tiers.get(tier.get("PARENT_REF", ""))
        return 0 if parent is None else 1 + depth(parent)

    return sorted(tiers.values(), key=depth)


def _fill_slots(slots: dict[str, float], following: dict[str, str]) -> None:
    """Give a time to each slot that lies between two that have one. `following` is used up."""
    for first in [slot for slot in following if slot in slots]:
        chain = [following.pop(first)]
        while chain[-1] not in slots and chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        if chain[-1] in slots:
            step = (slots[chain[-1]] - slots[first]) / len(chain)
            slots |= {slot: slots[first] + n * step for n, slot in enumerate(chain[:-1], 1)}
