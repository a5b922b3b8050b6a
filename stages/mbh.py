"""Motion boundary histograms, when the compared method asks for them (section 4.3.1)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "mbh")
