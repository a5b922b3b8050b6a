"""The branches and their fusion, over folds and rounds (section 3.3)."""

from weakant.pipeline import train
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        train.run(project)
