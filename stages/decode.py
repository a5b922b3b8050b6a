"""Each video's checked timeline. The first stage to need its frames decodes them for all."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "timeline")
