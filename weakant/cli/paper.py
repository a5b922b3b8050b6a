"""`weakant reproduce` and `weakant submit`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from weakant.errors import WeakantError


def reproduce(
    table: Annotated[
        list[str] | None, Option(help="1, 2, 3, 5, 6, 7, 8 or targets. Default: all.", metavar="N")
    ] = None,
) -> None:
    """Run the paper's tables on this project's data, into tables/. Run it again to resume."""
    from weakant.experiments import reproduce
    from weakant.pipeline.project import current

    paths = reproduce.reproduce(current(), table or [])
    for path in paths:
        print("\n" + path.read_text("utf-8"), end="")
    print(f"\nMarkdown and CSV are in {paths[0].parent}")


def submit(
    out: Annotated[Path, Argument(help="The zip file to write.")] = Path("submission.zip"),
    protocol: Annotated[
        Literal["gap", "segment"], Option(help="gap is the challenge's rule; segment is the paper's.")
    ] = "gap",
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Train for EPIC-Kitchens-55's anticipation challenge, and score its S1 and S2 test sets."""
    from weakant.experiments import runner
    from weakant.files import check_output
    from weakant.pipeline.project import current

    project = current()
    check_output(out, force=force)
    if project.params.data.source != "epic55":
        raise WeakantError(
            f"submit is for the epic55 preset, but data.source is {project.params.data.source}"
        )
    rule = {"task.gap_s": 1.0} if protocol == "gap" else {"task.target": "next"}
    changes = {"data.challenge": True, "task.protocol": protocol, "train.rounds": 1, **rule}
    name = f"submit-{protocol}-{runner.identity(project, changes)[:6]}"
    runner.run(project, name, changes, {"data/train/submission.zip": out})
    print(f"Wrote {out}.")
    if project.params.data.partial:
        print("data.partial is true: a uid whose video is missing has the training prior.")
    if protocol == "segment":
        print(
            "Each uid was scored from the preceding segment's window, as in the paper. This is not "
            "the challenge's rule, which stops watching 1 s before the action."
        )
