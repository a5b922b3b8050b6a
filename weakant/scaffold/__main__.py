"""For developers: write the checkout's own `dvc.yaml`, `stages/` and `params.yaml` anew, as the demo's."""

from pathlib import Path

from weakant.files import write_text
from weakant.scaffold import create, presets

if __name__ == "__main__":
    root = Path(__file__).parents[2]
    values = presets.for_new_project(presets.Source(), None, root)
    for name, text in (create.generated() | {"params.yaml": create.params_yaml(values)}).items():
        write_text(root / name, text)
