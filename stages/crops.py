"""A ResNet feature for each proposal (section 3.2.1)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "crops")
