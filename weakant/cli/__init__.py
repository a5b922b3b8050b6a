"""The `weakant` command. Each sub-command imports what it needs when it runs, so that --help is quick."""

import typer

from weakant.cli import compare, estimate, init, paper, predict, samples, upkeep
from weakant.errors import reported

app = typer.Typer(
    help="Predict a person's next action from video, learned from action labels alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    init.init,
    init.use,
    samples.samples,
    estimate.estimate,
    compare.compare,
    predict.predict,
    paper.reproduce,
    paper.submit,
    upkeep.weights,
    upkeep.install_paper_models,
    upkeep.store,
    upkeep.upgrade,
):
    app.command()(command)


def main() -> None:
    with reported():
        app(prog_name="weakant")
