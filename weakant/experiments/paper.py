"""The settings behind each row of the paper's tables, and the figures that it printed."""

from typing import Any, NamedTuple


class Row(NamedTuple):
    name: str
    changes: dict[str, Any]  # from the full model
    mpii: tuple[float, ...] = ()  # top-1, top-5
    epic55: tuple[float, ...] = ()  # verb top-1, action top-1, verb top-5, action top-5


class Table(NamedTuple):
    title: str
    rows: list[Row]


# Whatever else a project has switched on, the tables are of the model as it was published.
AS_PUBLISHED = {
    "graph.residual": False,
    "graph.geometry": False,
    "model.sequence": "none",
    "pose.joints": "upper",
    "scene.model": "none",
}
BRANCHES = "motion", "appearance", "pose"

_MPII, _EPIC = (39.67, 66.12), (31.13, 8.41, 75.82, 22.34)


def _contexts(modality: str) -> dict[str, Any]:
    return {"model.sequence": "contexts", "model.windows": 3, "motion.modality": modality}


def _only(*branches: str) -> dict[str, Any]:
    return {"model.branches": list(branches)}


def _fusion(nodes: str, frames: str) -> dict[str, Any]:
    return {"graph.node_fusion": nodes, "graph.frame_fusion": frames}


TABLES = {
    "1": Table(
        "Compared methods (MPII Cooking in the paper)",
        [
            Row("Contexts", _contexts("mbh")),
            Row("CNFAS", _contexts("imported")),
            Row("Contexts (I3D)", _contexts("flow")),
            Row("Ours", {}, (39.35, 66.28)),
        ],
    ),
    "2": Table(
        "Ablation (MPII Cooking in the paper)",
        [
            Row("I3D", _only("motion"), (34.49, 60.29)),
            Row("POSE", _only("pose"), (37.35, 64.27)),
            Row("GAT", _only("appearance"), (37.37, 60.74)),
            Row("I3D-POSE", _only("motion", "pose"), (37.43, 64.13)),
            Row("I3D-GAT", _only("motion", "appearance"), (37.71, 65.02)),
            Row("GAT-POSE", _only("appearance", "pose"), (38.42, 64.11)),
            Row("Ours", {}, _MPII),
        ],
    ),
    "3": Table(
        "Compared methods (EPIC-Kitchens in the paper)",
        [
            Row("Contexts (I3D)", _contexts("flow"), (), (27.41, 5.26, 73.01, 15.22)),
            Row("I3D", _only("motion"), (), (27.82, 5.62, 74.22, 16.89)),
            Row("GAT", _only("appearance"), (), (29.29, 7.46, 74.88, 20.67)),
            Row("Ours", {}, (), _EPIC),
        ],
    ),
    "5": Table(
        "Frames in the graph",
        [
            Row("P = 1", {"graph.P": 1}, (37.41, 64.73), (28.36, 6.78, 74.61, 18.63)),
            Row("P = 3", {"graph.P": 3}, _MPII, _EPIC),
            Row("P = 5", {"graph.P": 5}, (38.05, 65.06), (30.49, 7.84, 75.34, 21.31)),
            Row("P = 7", {"graph.P": 7}, (37.46, 63.60), (30.55, 8.18, 75.99, 22.13)),
            Row("P = 9", {"graph.P": 9}, (37.95, 63.85), (30.56, 8.04, 75.76, 22.16)),
        ],
    ),
    "6": Table(
        "Proposals in a frame",
        [
            Row("K = 3", {"graph.K": 3}, (37.64, 65.34), _EPIC),
            Row("K = 5", {"graph.K": 5}, _MPII, (30.27, 7.68, 75.68, 21.10)),
            Row("K = 7", {"graph.K": 7}, (38.20, 66.00), (30.64, 8.06, 75.78, 21.76)),
            Row(
                "Obj",
                {"graph.relation": "concat", "graph.node_fusion": "fc"},
                (38.55, 65.42),
                (29.46, 6.77, 74.88, 18.79),
            ),
        ],
    ),
    "7": Table(
        "Modality",
        [
            Row("R", {"motion.modality": "rgb"}, (38.65, 65.36), (30.24, 8.03, 76.07, 22.05)),
            Row("F", {"motion.modality": "flow"}, _MPII, _EPIC),
            Row("R+F", {"motion.modality": "both"}, (38.58, 65.69), (30.47, 8.45, 75.90, 22.15)),
        ],
    ),
    "8": Table(
        "Fusion of nodes and of frames",
        [
            Row("Pe+Me", _fusion("person", "mean"), (38.86, 66.40), (28.83, 8.43, 75.66, 21.77)),
            Row("Pe+Ma", _fusion("person", "max"), (39.02, 66.48), (28.95, 7.55, 74.90, 20.58)),
            Row("Pe+Fc", _fusion("person", "fc"), (38.95, 65.73), _EPIC),
            Row("Fc+Me", _fusion("fc", "mean"), (38.00, 64.87), (29.34, 8.41, 75.67, 22.26)),
            Row("Fc+Ma", _fusion("fc", "max"), (38.08, 64.52), (29.19, 8.10, 75.51, 21.77)),
            Row("Fc+Fc", _fusion("fc", "fc"), _MPII, (30.42, 7.80, 75.82, 21.32)),
        ],
    ),
    "targets": Table(
        "The full model under each reading of the task (not in the paper)",
        [
            Row(
                f"{target}, {'with' if background else 'without'} background",
                {"task.target": target, "data.background": background},
            )
            for target in ("next", "next_different")
            for background in (True, False)
        ],
    ),
}
