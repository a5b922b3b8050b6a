"""The person's skeleton on the candidate frames (section 3.2.2)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "pose")
