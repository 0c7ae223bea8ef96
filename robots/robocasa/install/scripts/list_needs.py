"""Print, as JSON, the assets that the installed RoboCasa asks for.

Its argument is the package's folder. It reads the tables there without importing the package, which
would take seconds.
"""

import ast
import json
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

_SOURCES = {"objaverse": "objaverse", "lightwheel": "lightwheel", "aigen": "aigen_objs"}
# For each kind of fixture, a task that excludes the styles in which it is not a double one.
_NEEDS_DOUBLE = {
    "sink": "washing_dishes/divide_basins.py",
    "toaster": "toasting_bread/toast_one_slot_pair.py",
    "toaster_oven": "toasting_bread/toast_on_correct_rack.py",
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEXTURE = re.compile(r"(?:generative_)?textures/[\w/]+\.png")


def _list_categories(models: Path) -> list[dict[str, Any]]:
    sys.modules["robocasa"] = SimpleNamespace(models=SimpleNamespace(assets_root=""))  # type: ignore[assignment]
    table = runpy.run_path(str(models / "objects" / "kitchen_objects.py"))["OBJ_CATEGORIES"]
    categories = []
    for name, category in table.items():
        for source, parent in _SOURCES.items():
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
                    for folder in facts.get("model_folders", [f"{parent}/{name}"])
                ]
    return categories


def _list_doubles(package: Path) -> dict[str, list[str]]:
    """Name the sinks with two basins, toasters with four slots and toaster ovens with two racks."""
    paths = package.glob("models/assets/scenes/kitchen_styles/*/style*.yaml")
    styles = {int(path.stem.removeprefix("style")): _read_yaml(path) for path in paths}
    doubles = {}
    for kind, task in _NEEDS_DOUBLE.items():
        source = (package / "environments" / "kitchen" / "composite" / task).read_text("utf-8")
        excluded = next(
            ast.literal_eval(node.value)
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "EXCLUDE_STYLES"
        )
        doubles[kind] = sorted({styles[number][kind] for number in styles.keys() - set(excluded)})
    return doubles


def _read_yaml(path: Path) -> Any:
    return yaml.load(path.read_text("utf-8"), _LOADER)


def main() -> None:
    """Print the texture files, the registry of fixtures, their double ones, and the objects."""
    package = Path(sys.argv[1])
    models = package / "models"
    fixtures = models / "assets" / "fixtures"
    tables = sorted(fixtures.glob("fixture_registry/*.yaml"))
    sources = [*tables, *models.glob("fixtures/*.py"), *fixtures.glob("cabinets/**/*.xml")]
    sources += models.glob("assets/scenes/*/*/*.yaml")
    textures = {name for path in sources for name in _TEXTURE.findall(path.read_text("utf-8"))}
    needs = {
        "textures": sorted(textures),
        "registry": {path.stem: _read_yaml(path) for path in tables},
        "doubles": _list_doubles(package),
        "categories": _list_categories(models),
    }
    print(json.dumps(needs))


if __name__ == "__main__":
    main()
