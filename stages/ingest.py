"""Check the parameters, annotations, videos and weights, and fingerprint them."""

from weakant.pipeline import ingest
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage() as project:
        ingest.run(project)
