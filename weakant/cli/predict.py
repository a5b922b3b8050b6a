"""`weakant predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from weakant.errors import WeakantError

_OUTPUT = "Output"


def predict(
    source: Annotated[
        str,
        Argument(
            help="A video, a folder of videos or of numbered images, - for a pipe, a camera or an address."
        ),
    ],
    start: Annotated[str | None, Option(help="Seconds or MM:SS.", metavar="S")] = None,
    stop: Annotated[str | None, Option(help="The window ends just before this.", metavar="S")] = None,
    every: Annotated[
        float | None, Option(help="Seconds between the answers shown. Default: every step.", metavar="S")
    ] = None,
    fps: Annotated[float | None, Option(help="Of a folder of images.", metavar="N")] = None,
    model: Annotated[Path | None, Option(help="Default: this project's data/model.", metavar="DIR")] = None,
    trust: Annotated[bool, Option("--trust", help="Let someone else's model folder run its code.")] = False,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.", rich_help_panel=_OUTPUT)] = False,
    as_jsonl: Annotated[
        bool, Option("--jsonl", help="Print a line of JSON for each answer.", rich_help_panel=_OUTPUT)
    ] = False,
    out: Annotated[
        Path | None,
        Option(help="Segments, as .csv, .json, .eaf or .vtt.", metavar="FILE", rich_help_panel=_OUTPUT),
    ] = None,
    render: Annotated[
        Path | None, Option(help="Draw what the model saw.", metavar="OUT.mp4", rich_help_panel=_OUTPUT)
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace files that exist.", rich_help_panel=_OUTPUT)
    ] = False,
) -> None:
    """Predict the next action all along a video or, with --start and --stop, after one window."""
    from weakant.cli import predicting
    from weakant.cli.printing import Printer

    if (start is None) != (stop is None) or (start is not None and (every is not None or out)):
        raise WeakantError("give --start and --stop for one window, or neither for --every and --out")
    if as_json and as_jsonl:
        raise WeakantError("give either --json or --jsonl")
    window = None
    if start is not None and stop is not None:
        window = _seconds("--start", start), _seconds("--stop", stop)
    options = predicting.Options(source, window, every, fps, out, render)
    videos = predicting.check(options, force=force)

    from weakant.machine import keep_freed_memory, loading_libraries
    from weakant.pipeline.project import find_folder

    keep_freed_memory()
    with loading_libraries():
        from weakant.prediction.anticipator import Anticipator

        folder = model or (find_folder() or Path()) / "data" / "model"
        anticipator = Anticipator.load(folder, device=device, trust=trust)
        anticipator.prepare(timeline=window is None)
    style = "json" if as_json else "jsonl" if as_jsonl else "window" if window else "timeline"
    with Printer(style) as printer:
        predicting.run(anticipator, options, videos, printer)


def _seconds(option: str, text: str) -> float:
    from weakant.datasets import times

    try:
        return times.seconds(text, {"."})
    except ValueError as error:
        raise WeakantError(f"{option} {error}") from None
