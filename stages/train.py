"""Train over folds and rounds, and export a model (section 3.3)."""

from weakant.pipeline import train
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        train.run(project)
