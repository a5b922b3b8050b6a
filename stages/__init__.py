"""One script for each stage of dvc.yaml. The logic lives in the weakant package."""
