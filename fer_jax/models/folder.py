"""The model folder: `model.json` and `weights.safetensors`."""

import collections
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ScopeParamShapeError
from jaxtyping import Array, PyTree

from fer_jax import files
from fer_jax.errors import DivergenceError, UserError, require_range
from fer_jax.models import tensors
from fer_jax.models.network import Architecture, Network, Output
from fer_jax.models.preprocessing import Preprocessing

FORMAT_VERSION = 1
_FEW = 4
SHIPPED = "shipped"
"""The name that stands for the model inside the package, wherever a model folder is asked for."""


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """A model without its weights. It is hashable, so compiled functions can be keyed by it."""

    architecture: Architecture
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    temperature: float = 1.0
    """Calibration divides the logits by this."""
    offsets: tuple[float, ...] = ()
    """If there are any, it then adds one to each class's."""

    @property
    def network(self) -> Network:
        return Network(self.architecture, self.classes)

    @functools.partial(jax.jit, static_argnums=0)
    def initialize(self, key: Array) -> PyTree:
        """Fresh "params" and "batch_stats"."""
        side = self.preprocessing.side
        try:
            variables = self.network.init(key, jnp.zeros((1, side, side, self.preprocessing.channels)), train=False)
        except ValueError as error:
            raise UserError(f"cannot build {self.architecture.backbone} for {side} px (input.size): {error}") from None
        return {"batch_stats": {}, **variables}

    def check(self) -> None:
        """Refuses a network that cannot be built, or cannot take every view."""
        variables, spec = jax.eval_shape(self.initialize, jax.random.key(0)), self.preprocessing
        if spec.views == "scales":
            try:
                jax.eval_shape(self.output, variables, np.zeros((1, spec.size, spec.size, spec.channels), np.uint8))
            except ScopeParamShapeError:
                raise UserError("input.views=scales needs a network that takes any size; use mirror") from None

    def output(self, variables: PyTree, view: Array, precision: str = "float32") -> Output:
        """Calibrated logits and every stage's features, for one view with values from 0 to 255."""
        x = self.preprocessing.normalize(view).astype(precision)
        output = cast(Output, self.network.apply(variables, x, train=False))
        logits = output.logits / self.temperature
        return output._replace(logits=logits + jnp.array(self.offsets) if self.offsets else logits)

    def view_outputs(self, variables: PyTree, pixels: Array, embedding: bool = False, together: bool = False) -> Array:
        """Logits or embeddings of uint8 faces, as [views, batch, values]. Many views go in pairs, unless `together`."""

        def run(view: Array) -> Array:
            output = self.output(variables, view)
            return output.features["embedding"] if embedding else output.logits

        def run_all(views: Array) -> Array:
            count, batch, *shape = views.shape
            if together or count <= 4:
                return run(views.reshape(count * batch, *shape)).reshape(count, batch, -1)
            return jax.lax.map(run, views.reshape(count // 2, 2 * batch, *shape)).reshape(count, batch, -1)

        groups = self.preprocessing.test_views(pixels), self.preprocessing.larger_views(pixels)
        return jnp.concatenate([run_all(views) for views in groups if views is not None])


@dataclasses.dataclass(frozen=True)
class Division:
    """How a model's training set was split, which is enough to find the images that it held out."""

    data: str
    """The set's digest."""
    protocol: dict[str, Any]
    fold: int | None = None
    """Counted from 0."""


@dataclasses.dataclass(frozen=True)
class Model:
    """A trained network with its class names and preprocessing."""

    blueprint: Blueprint
    variables: PyTree
    detector: str = ""
    """The detector that cropped its training faces; empty if they came as crops."""
    aligned: bool = False
    """Whether its training faces were aligned by landmarks, and not cut at a box."""
    division: Division | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.blueprint.classes

    def probabilities(self, faces: np.ndarray) -> np.ndarray:
        """[batch, classes] for uint8 faces of [batch, size, size, channels], at the model's input size."""
        spec = self.blueprint.preprocessing
        if faces.dtype != np.uint8 or faces.shape[1:] not in {(spec.size, spec.size, n) for n in (1, spec.channels)}:
            expected = f"uint8 [batch, {spec.size}, {spec.size}, {spec.channels}]"
            raise UserError(f"expected faces as {expected}, got {faces.dtype} {list(faces.shape)}")
        # Two shapes serve every count, so that no other is ever compiled.
        parts = [np.empty((0, len(self.classes)), np.float32)]
        for first in range(0, len(faces), spec.batch_size):
            part = faces[first : first + spec.batch_size]
            padding = ((0, (_FEW if len(part) <= _FEW else spec.batch_size) - len(part)), *[(0, 0)] * 3)
            parts.append(_probabilities(self.blueprint, self._on_device, np.pad(part, padding)))
        return finite_outputs(np.concatenate(parts)[: len(faces)])

    @functools.cached_property
    def _on_device(self) -> PyTree:
        return jax.device_put(self.variables)


@functools.partial(jax.jit, static_argnums=0)
def _probabilities(blueprint: Blueprint, variables: PyTree, faces: Array) -> Array:
    return jax.nn.softmax(blueprint.view_outputs(variables, faces).mean(0))


def finite_outputs(outputs: np.ndarray) -> np.ndarray:
    """Finite weights can still overflow, and the largest of a row of NaNs would be the first class."""
    if not np.isfinite(outputs).all():
        raise DivergenceError("the model's outputs are not finite: its training diverged; lower optimizer.rate")
    return outputs


def as_tuples(value: Any) -> Any:
    """JSON's lists as the tuples that frozen settings hold."""
    if isinstance(value, dict):
        return {key: as_tuples(item) for key, item in value.items()}
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def stored_architecture(keys: dict[str, Any]) -> dict[str, Any]:
    """Stored `model.*` keys, with the one whose absence does not mean its default: a branch once had no norms."""
    return {"branch_norm": keys.get("branch", "none") == "none", **keys}


def as_stored(variables: PyTree, store: str) -> PyTree:
    """Convolution kernels in the type `store`. They are nearly all of a file, and well within float16's range."""
    return jax.tree.map(lambda leaf: leaf.astype(store) if leaf.ndim == 4 else leaf, variables)


def save(model: Model, folder: Path, importance: PyTree = None, store: str = "float32") -> None:
    """Writes the folder whole, with `importance.safetensors` after a first stage that tracked it."""
    description = {"format_version": FORMAT_VERSION, **dataclasses.asdict(model.blueprint)}
    description |= {"detector": model.detector, "aligned": model.aligned}
    if model.division:
        description["division"] = dataclasses.asdict(model.division)
    with files.replacing(folder) as draft:
        files.write_json(draft / "model.json", description)
        tensors.write(draft / "weights.safetensors", as_stored(model.variables, store))
        if importance is not None:
            tensors.write(draft / "importance.safetensors", importance)


def locate(name: str | Path) -> Path:
    """The model folder at a path, which may also be a run folder's."""
    path = Path(__file__).with_name(SHIPPED) if name == SHIPPED else Path(name).expanduser()
    for folder in (path, path / "model"):
        if (folder / "model.json").is_file():
            return folder
    if (path / "folds.json").is_file():
        raise UserError(f"{path} is a cross-validation, with a model per fold; name one, such as {path / 'fold_01'}")
    raise UserError(f"{path} is neither a model folder nor a finished run: it has no model.json")


def _require_like(name: str, value: Any, example: Any) -> None:
    """People edit `model.json`, and "false" in quotes would count as true."""
    if type(value) is not type(example) and (type(value), type(example)) != (int, float):
        raise UserError(f"{name} is {json.dumps(value)}, where something like {json.dumps(example)} belongs")
    if isinstance(example, dict):
        for key in sorted(example.keys() & value.keys()):
            _require_like(key, value[key], example[key])
    elif isinstance(example, tuple) and example:
        for item in value:
            _require_like(f"one of {name}", item, example[0])


def _blueprint(description: dict[str, Any]) -> Blueprint:
    example = dataclasses.asdict(Blueprint(Architecture(), Preprocessing(), (), offsets=(0.0,)))
    _require_like("", description, example | {"detector": "", "aligned": False})
    architecture = Architecture(**stored_architecture(description["architecture"]))
    parts = architecture, Preprocessing(**description["preprocessing"])
    calibration = {key: description[key] for key in ("temperature", "offsets") if key in description}
    blueprint = Blueprint(*parts, description["classes"], **calibration)
    require_range("temperature", blueprint.temperature, 1e-6)
    if len(blueprint.offsets) not in (0, len(blueprint.classes)) or not np.isfinite(blueprint.offsets).all():
        raise UserError("offsets must be empty, or have a number for each class")
    if repeated := [name for name, count in collections.Counter(blueprint.classes).items() if count > 1]:
        raise UserError(f"classes names {repeated[0]} more than once")
    return blueprint


def load(path: str | Path) -> Model:
    folder = locate(path)
    description = as_tuples(files.read_json(folder / "model.json", FORMAT_VERSION))
    try:
        blueprint, detector = _blueprint(description), description["detector"]
        aligned = description.get("aligned", detector != "haar")
        division = Division(**description["division"]) if "division" in description else None
    except UserError as error:
        raise UserError(f"{folder / 'model.json'}: {error}") from None
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder / 'model.json'}: a missing or unknown entry: {error}") from None
    weights = folder / "weights.safetensors"
    found = tensors.read(weights)
    expected = tensors.flatten(jax.eval_shape(blueprint.initialize, jax.random.key(0)))
    tensors.require_match(weights, jax.tree.map(np.shape, found), jax.tree.map(np.shape, expected))
    if damaged := [name for name, tensor in found.items() if not np.isfinite(tensor).all()]:
        raise UserError(f"{weights}: {damaged[0]} holds NaN or infinity")
    found = {name: tensor.astype(np.float32) for name, tensor in found.items()}
    return Model(blueprint, {"batch_stats": {}, **tensors.unflatten(found)}, detector, aligned, division)
