"""The options that name a source of data, which several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from weakant.errors import WeakantError

if TYPE_CHECKING:
    from weakant.scaffold.presets import Source

_SOURCE = "Source of data"
Videos = Annotated[
    Path | None, Option(help="A folder of your own videos.", metavar="DIR", rich_help_panel=_SOURCE)
]
Segments = Annotated[
    Path | None,
    Option(
        help="Their labels: a table (video,start,stop,label), a tool's export, or a folder of them.",
        metavar="FILE_OR_FOLDER",
        rich_help_panel=_SOURCE,
    ),
]
Tier = Annotated[
    str | None, Option(help="The tier that holds the actions.", metavar="NAME", rich_help_panel=_SOURCE)
]
Columns = Annotated[
    str | None,
    Option(help="The table's own names for them.", metavar="video=A,start=B,...", rich_help_panel=_SOURCE),
]
Fps = Annotated[
    float | None,
    Option(help="The rate of frame numbers, and of folders of images.", metavar="N", rich_help_panel=_SOURCE),
]
Preset = Annotated[
    str | None, Option(help="mpii, epic55, epic100, mstcn or demo.", metavar="NAME", rich_help_panel=_SOURCE)
]
Root = Annotated[Path | None, Option(help="The preset's download.", metavar="DIR", rich_help_panel=_SOURCE)]
Partial = Annotated[
    bool, Option("--partial", help="Work on the videos that are there.", rich_help_panel=_SOURCE)
]
Models = Annotated[
    Literal["portable", "paper"] | None,
    Option(help="The pretrained models. Default: paper for mpii and epic, else portable."),
]


def source(
    videos: Path | None,
    segments: Path | None,
    preset: str | None,
    root: Path | None,
    partial: bool = False,
    tier: str | None = None,
    columns: str | None = None,
    fps: float | None = None,
) -> "Source | None":
    """The source that the options name, if they name one."""
    from weakant.datasets.sources import READERS
    from weakant.scaffold.presets import Source

    if (videos or segments) and (preset or root):
        raise WeakantError("give either --videos and --segments, or --preset and --root")
    if videos or segments:
        if not segments:
            raise WeakantError("--videos needs --segments FILE, a table of video,start,stop,label")
        return Source("table", videos, segments, partial=partial, tier=tier, columns=columns, fps=fps)
    if tier is not None or columns is not None or (fps is not None and not root):
        raise WeakantError("--tier, --columns and --fps go with --videos DIR and --segments FILE")
    if not (preset or root or partial):
        return None
    names = [name for name in READERS if name != "table"]
    if preset not in names:
        raise WeakantError(f"--preset should be one of: {', '.join(names)}; got {preset}")
    if bool(root) == (preset == "demo"):
        raise WeakantError(f"--preset {preset} {'takes no' if root else 'needs'} --root DIR")
    return Source(preset, root=root, partial=partial, fps=fps)
