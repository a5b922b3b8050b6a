"""The eval stage on the outs of the paper's model, written by hand."""

import json

import numpy as np
import pytest

from tests.support.results import ranked
from weakant import params
from weakant.datasets.records import Dataset, Segment
from weakant.evaluation.metrics import Truth
from weakant.features.artifacts import write_features
from weakant.features.registry import FEATURES
from weakant.files import write_json
from weakant.pipeline import evaluate, store
from weakant.pipeline.project import Project


def evaluated(folder, videos):
    """Every answer is right."""
    project = Project(folder, folder, params.check({"model": {"sequence": "none"}}))
    segments = [
        Segment(f"v{v}", n, n + 1, "abc"[n % 3], verb=n % 3, noun=n % 3 // 2)
        for v in range(videos)
        for n in range(31)
    ]
    dataset, data = Dataset(segments), project.data
    truth = Truth.of(dataset, project.params.task)
    arrays = {
        "left_out": np.zeros(0, int),
        "likeness": np.zeros(0),
        "attention": np.zeros((30 * videos, 0, 0)),
    }
    for head in truth.classes:
        arrays[head] = ranked(truth.answers(head), 3)
        arrays[f"{head}_probability"] = np.broadcast_to([0.8, 0.1, 0.1, 0, 0], arrays[head].shape)
    write_json(data / "ingest/dataset.json", dataset.to_json() | {"counts": {}})
    write_json(data / "model/model.json", {"networks": {}})
    write_json(data / "train/curves.json", [{"epochs": [[1, 1, 50], [0.5, 0.7, 90]]}])
    write_features(data / "train/predictions.h5", {"artifact": "predictions"}, **arrays)
    write_json(data / "train" / store.INDEX, {})
    for feature in FEATURES.values():
        write_json(data / feature.folder / store.INDEX, {"format": store.FORMAT, "videos": {}})
    evaluate.run(project)
    return json.loads((folder / "metrics/eval.json").read_text())


@pytest.mark.parametrize(
    ("videos", "verdict", "said"),
    [(6, "better", "top-1 100.0 (96.5 to 100.0) on 180"), (2, "unclear", "top-1 100.0 on 60")],
)
def test_the_metrics_the_terminal_and_the_report_agree(tmp_path, capsys, videos, verdict, said):
    scores, output = evaluated(tmp_path, videos), capsys.readouterr().out
    assert scores["verdict"] == verdict
    assert scores["over_majority"]["top1"] == 66.67
    assert scores["verb"].keys() == scores["noun"].keys() == scores["action"].keys()
    assert output.startswith(said)  # 96.5 is 180 / (180 + t(5) squared)
    assert "top-5" not in output
    page = (tmp_path / "data/eval/report.html").read_text("utf-8")
    assert output.splitlines()[1] in page
    for heading in "Model, verb", "By video", "Along each video", "Learning curves", "Majority class":
        assert heading in page
