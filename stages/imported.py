"""Motion features that were computed elsewhere, when they are asked for."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "imported")
