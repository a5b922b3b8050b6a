"""Each video's checked timeline of frames."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "timeline")
