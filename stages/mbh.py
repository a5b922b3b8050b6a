"""Motion boundary histograms, only if asked for (section 4.3.1)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "mbh")
