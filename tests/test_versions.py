"""A feature's results change only together with its version, which is in every store key.

After raising a version, or adding a feature, record its outputs: python -m tests.test_versions
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import miniatures, numbered
from tests.support.extraction import extract, real_networks
from tests.support.projects import PAPER, settings
from weakant.demo import drawing
from weakant.features import flow, registry
from weakant.features.artifacts import read_features, read_group

STORED = Path(__file__).with_name("stored_outputs.json")
SMALL = {"flow.size": 64, "detect.size": 192, "crops.size": 64, "cache.P": [3], "scene.frames": 2}
SMALL |= {"cache.modalities": ["flow", "rgb", "mbh", "imported"], "data.features_ahead_s": 0.1}
MODES = {
    "windows": settings(PAPER | SMALL | {"scene.model": "transformers", "pose.candidates": 3}),
    "grid": settings(SMALL | {"timeline.step_s": 0.4, "detect.rate": 2.5, "scene.rate": 1.25}),
}
TOLERANCE = 0.005  # of an array's length. CPUs round differently
NOT_RESULTS = "stamps", "entry_points"  # only how frames are found


def outputs(folder, names=None):
    """By feature: its versions, and for each array its shape, length and a few random projections."""
    images = list(drawing.frames(miniatures.takes(1)[0]))[:10]
    numbered.write(folder / "a.mkv", 10, 12.5, codec="ffv1", draw=lambda n, *_: images[n])
    np.save(folder / "a.npy", np.arange(30.0).reshape(3, 10) ** 2)
    files, notes = (
        {"video": folder / "a.mkv", "features": folder / "a.npy"},
        {"rate": 12.5, "duration_s": 0.8},
    )
    found = {}
    for mode, params in MODES.items():
        windows, networks = [(0.0, 0.4), (0.4, 0.8)], real_networks(params)
        for name, path in extract(
            folder / mode, files, params, networks, windows, names, notes=notes
        ).items():
            feature = registry.FEATURES[name]
            version = [
                feature.version,
                feature.backbone(params).adapter.version if feature.backbone else None,
            ]
            arrays = read_features(path) if path.suffix == ".h5" else dict(read_group(path).arrays())
            each = found.setdefault(name, {"version": version, "arrays": {}})["arrays"]
            each |= {
                f"{mode} {key}": sketch(arrays[key][...]) for key in sorted(arrays) if key not in NOT_RESULTS
            }
    return found


def sketch(array):
    values = np.asarray(array, float).ravel()
    projected = np.random.default_rng(0).standard_normal((6, len(values))) @ values
    return [list(array.shape), *(float(f"{x:.6g}") for x in (np.linalg.norm(values), *projected))]


def changed(now, then):
    """The arrays that differ. The projections' differences estimate the distance between two arrays."""
    return [
        key
        for key in {*now, *then}
        if key not in now
        or key not in then
        or now[key][0] != then[key][0]
        or np.sqrt(np.mean(np.subtract(now[key][2:], then[key][2:]) ** 2)) > TOLERANCE * then[key][1]
    ]


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return outputs(tmp_path_factory.mktemp("outputs"))


@pytest.mark.parametrize("name", registry.FEATURES)
def test_a_feature_gives_what_its_version_gave(today, name):
    stored = json.loads(STORED.read_text()).get(name)
    assert name in today, f"turn {name} on in MODES, so that it has outputs"
    assert stored, "record the outputs: python -m tests.test_versions"
    assert stored["version"] == today[name]["version"], "record the outputs: python -m tests.test_versions"
    assert not changed(today[name]["arrays"], stored["arrays"]), f"{name} has changed; raise its version"


def test_a_changed_result_is_noticed(today, tmp_path, monkeypatch):
    monkeypatch.setattr(flow, "FLOW_BOUND_PX", 20.5)
    found = outputs(tmp_path, ["flow"])["flow"]["arrays"]
    assert sorted(changed(found, today["flow"]["arrays"])) == ["grid flow", "windows flow"]


def record():
    """Only what has a new version is recorded, so this cannot paper over a change."""
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for name, found in outputs(Path(folder)).items():
            if stored.get(name, {}).get("version") != found["version"]:
                stored[name] = found
                print(f"recorded {name}")
    lines = (f" {json.dumps(name)}: {json.dumps(found)}" for name, found in stored.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
