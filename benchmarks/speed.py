"""Time every heavy part beside its baseline: same run, input and cores, with an accuracy check.

python -m benchmarks.speed DATA [PART ...]
"""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import end_to_end, stages, training
from benchmarks.timing import HEADER
from benchmarks.weights import Weights
from weakant.backbones.backend import Backend
from weakant.machine import cores, keep_freed_memory

PARTS = {
    "flow": stages.flow,
    "gpu_flow": stages.gpu_flow,
    "i3d": stages.motion,
    "crops": stages.appearance,
    "detr": stages.portable_detector,
    "scene": stages.scene_encoder,
    "yolo": stages.paper_detector,
    "decode": stages.decoding,
    "features": end_to_end.features,
    "training": training.rounds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds clips/, visitors/ and middlebury/")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--weights", type=Path, help="a folder in which to keep the checkpoints between runs")
    parser.add_argument("--no-bf16", action="store_true", help="run as on a CPU without it")
    keep_freed_memory()  # before any thread starts, as in a stage. It helps the baselines too
    arguments = parser.parse_args()
    if arguments.no_bf16:
        torch.cpu._is_avx512_bf16_supported = lambda: False
    backend = Backend.choose()
    print(f"{cores()} cores, networks on {backend.device} in {backend.dtype}\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as folder:
        weights = Weights(arguments.weights or Path(folder))
        for part in arguments.parts or PARTS:
            for row in PARTS[part](arguments.data.resolve(), weights):
                print(row, flush=True)


if __name__ == "__main__":
    main()
