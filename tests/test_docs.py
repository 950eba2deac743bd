"""The manual against the product."""

import re
import shlex
from pathlib import Path

import pytest
from flax import traverse_util

from fer_jax import config as configs
from fer_jax.cli import arguments
from fer_jax.training.settings import Settings

ROOT = Path(__file__).parent.parent
TEXTS = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
COMMANDS = [
    line for text in TEXTS.values() for line in re.findall(r"(?:^|`)fer-jax (\w+ [^`#\n]+)", text, re.MULTILINE)
]


def test_the_library_examples_run():
    examples = re.findall(r"```python\n(.*?)```", TEXTS[ROOT / "docs/library.md"], re.DOTALL)
    scope = {"__name__": "examples"}
    exec("\n".join(examples), scope)
    assert scope["second_loss"](scope["anchor"]) > 0


def test_the_config_example_loads(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", TEXTS[ROOT / "docs/configuration.md"], re.DOTALL)
    (tmp_path / "mine.py").write_text(example)
    assert configs.load(str(tmp_path / "mine.py")).data.path == "my_faces"


def test_imports_point_down_the_table_of_parts():
    rows = re.findall(r"^\| (`.*?) \|", TEXTS[ROOT / "docs/architecture.md"], re.MULTILINE)
    levels = {name: level for level, row in enumerate(rows) for name in re.findall(r"`(\w+)(?:/|\.py)`", row)}
    upward = []
    for path in (ROOT / "fer_jax").glob("[!_]*"):
        for file in [path] if path.suffix == ".py" else path.rglob("*.py"):
            found = re.findall(r"from fer_jax(?:\.(\w+)| import ([\w, ]+))", file.read_text())
            names = {name for part, several in found for name in (part, *several.split(", "))} & levels.keys()
            upward += [(file.name, name) for name in names if levels[name] < levels[path.stem]]
            assert path.stem not in ("layers", "losses", "importance") or names <= {"layers"}, file
    assert len(levels) > 15 and upward == []


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_name_real_flags_and_values(line):
    options = arguments.parse(shlex.split(line))
    if getattr(options, "config", None):
        grids = [request.split("=") for request in getattr(options, "grid", [])]
        for point in [{}, *({key: value} for key, values in grids for value in values.split(","))]:
            assert Settings.of(configs.override(configs.load(options.config), options.overrides | point).to_dict())


def test_every_key_is_documented():
    keys = traverse_util.flatten_dict(configs.base().to_dict(), sep=".")
    own = {key for key in keys if key.count(".") < 2}
    assert {key for key in own if not any(f"`{key}`" in text for text in TEXTS.values())} == set()


def test_links_lead_somewhere():
    links = [(path, link) for path, text in TEXTS.items() for link in re.findall(r"\]\(([^)#]+)", text)]
    assert links and [link for path, link in links if not (path.parent / link).exists()] == []
