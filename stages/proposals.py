"""The top-1 person and distance-ranked objects (section 3.2.1)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "proposals")
