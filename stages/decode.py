"""Each video's checked timeline of frames, and small previews for the report."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "timeline")
        extract(project, "previews")
