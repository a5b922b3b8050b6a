"""Scores beside the baselines, plots and the report."""

from weakant.pipeline import evaluate
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        evaluate.run(project)
