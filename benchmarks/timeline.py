"""How well the timeline holds up: train without each video in turn, and run on it unsegmented.

python -m benchmarks.timeline PROJECT
"""

import argparse
from bisect import bisect_left
from dataclasses import replace

import numpy as np
import torch
from weakant.runner.runner import changed

from benchmarks.ablations import open_project
from weakant import Anticipator
from weakant.backbones.backend import Backend
from weakant.datasets.records import Split
from weakant.evaluation.metrics import mean_of_means
from weakant.files import read_json
from weakant.pipeline.features import gather
from weakant.training.cross_validation import CrossValidation

EVERY_S = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=open_project)
    project = parser.parse_args().project
    dataset, cpu = project.dataset(), torch.device("cpu")
    features = gather(project, cpu)
    locations = read_json(project.data / "ingest/locations.json")
    networks = read_json(project.data / "model/model.json")["networks"]
    params = changed(project.params, {"train.rounds": 1})

    truths, right, waits, guessed = [], [], [], []
    for video, files in locations.items():
        split = Split(video, [other for other in locations if other != video], [video])
        study = CrossValidation(params, replace(dataset, splits=[split]), *features, cpu)
        model = Anticipator(project.data / "model", study.final(study.run_all()), networks, Backend.choose())
        segments = [segment for segment in dataset.segments if segment.video == video]
        for found in model.timeline(project.root / files["video"], every_s=EVERY_S):
            now = bisect_left([segment.start for segment in segments], found.stop) - 1
            truths.append(segments[now].label)
            right.append(found.current.label == segments[now].label)
            if now + 1 < len(segments):
                waits.append(segments[now + 1].start - found.stop)
                guessed.append(found.seconds_to_next)

    labels, hits = np.array(truths), np.array(right)
    for label in np.unique(labels):
        print(f"{label:<24}{100 * hits[labels == label].mean():6.1f}  of {(labels == label).sum()} windows")
    print(f"{'class-mean recall':<24}{mean_of_means(hits, labels):6.1f}")
    errors = (np.abs(np.subtract(waits, guess)).mean() for guess in (guessed, np.mean(waits)))
    print("time to the next action: off by {:.1f} s; the mean wait is off by {:.1f} s".format(*errors))


if __name__ == "__main__":
    main()
