"""Global motion features (section 3.1)."""

from weakant.pipeline.driver import extract
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        extract(project, "i3d_flow")
        extract(project, "i3d_rgb")
