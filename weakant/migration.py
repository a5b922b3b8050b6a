"""Parameters as version 1 of projects and models had them, brought up to date with the same meaning."""

from typing import Any

RETIRED = ("timeline", "window_s"), ("timeline", "per_segment")  # of the sliding windows
# What version 1 did where a key was left out or did not exist, wherever today's default differs.
_THEN: dict[str, dict[str, Any]] = {
    "demo": {"timing": "even"},
    "flow": {"size": 256, "rate": 25.0},
    "pose": {"joints": "upper"},
    "scene": {"model": "none"},
    "model": {"sequence": "none", "branches": ["motion", "appearance", "pose"]},
}


def is_version_1(values: dict[str, Any]) -> bool:
    sections = {name: section for name, section in values.items() if isinstance(section, dict)}
    return "scene" not in values and any(key in sections.get(name, {}) for name, key in RETIRED)


def from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    migrated = dict(values)
    for name in *_THEN, "timeline":
        if isinstance(section := values.get(name, {}), dict):
            kept = {key: value for key, value in section.items() if (name, key) not in RETIRED}
            migrated[name] = _THEN.get(name, {}) | kept
    return migrated
