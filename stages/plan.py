"""The label-free windows, and a recipe for each feature."""

from weakant.pipeline import plan
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        plan.run(project)
