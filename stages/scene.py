"""A frozen encoder's feature of whole frames. Not in the paper."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "scene")
