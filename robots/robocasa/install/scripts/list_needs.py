"""Print, as JSON, the assets that the installed RoboCasa asks for.

Its argument is the package's folder. It reads the tables there without importing the package, which
would take seconds.
"""

import json
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

_TEXTURE = re.compile(r"(?:generative_)?textures/[\w/]+\.png")


def _list_categories(models: Path) -> list[dict[str, Any]]:
    sys.modules["robocasa"] = SimpleNamespace(models=SimpleNamespace(assets_root=""))  # type: ignore[assignment]
    table = runpy.run_path(str(models / "objects" / "kitchen_objects.py"))["OBJ_CATEGORIES"]
    categories = []
    for name, category in table.items():
        for source in "objaverse", "lightwheel":  # those that a kitchen draws from
            if source in category:
                facts = category | category[source]
                categories += [
                    {
                        "name": name,
                        "folder": folder,
                        "scale": facts.get("scale", 1.0),
                        "exclude": sorted(facts.get("exclude", [])),
                        "lid": facts.get("is_auxiliary_obj", False),
                    }
                    for folder in facts.get("model_folders", [f"{source}/{name}"])
                ]
    return categories


def main() -> None:
    """Print the texture files, the registry of fixtures and the categories of objects."""
    models = Path(sys.argv[1]) / "models"
    fixtures = models / "assets" / "fixtures"
    tables = sorted(fixtures.glob("fixture_registry/*.yaml"))
    sources = [*tables, *models.glob("fixtures/*.py"), *fixtures.glob("cabinets/**/*.xml")]
    sources += models.glob("assets/scenes/*/*/*.yaml")
    textures = {name for path in sources for name in _TEXTURE.findall(path.read_text("utf-8"))}
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    registry = {path.stem: yaml.load(path.read_text("utf-8"), loader) for path in tables}
    categories = _list_categories(models)
    print(
        json.dumps({"textures": sorted(textures), "registry": registry, "categories": categories})
    )


if __name__ == "__main__":
    main()
