"""Check all inputs. Always runs, since videos, weights and code lie outside the project."""

from weakant.pipeline import ingest
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage(first=True) as project:
        ingest.run(project)
