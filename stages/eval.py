"""Score the held-out predictions beside the baselines, and write the report."""

from weakant.pipeline import evaluate
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        evaluate.run(project)
