"""ONNX, through jax2onnx, checked against ONNX Runtime before it is kept."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from fer_jax import files
from fer_jax.data.readers import drawn
from fer_jax.errors import UserError
from fer_jax.faces import frame
from fer_jax.layers import ops
from fer_jax.models import Model

OPSET, TOLERANCE = 18, 1e-4


def _probes(model: Model) -> np.ndarray:
    """Drawn faces, noise and black."""
    framing = model.blueprint.preprocessing.framing
    pictures = [frame(drawn.draw(i, name, 0), None, framing) for i, name in enumerate(("anger", "neutral"))]
    faces = [np.atleast_3d(np.asarray(picture)) for picture in pictures]
    return np.stack([*faces, np.random.default_rng(0).integers(0, 256, faces[0].shape, np.uint8), 0 * faces[0]])


def export(model: Model, path: Path) -> float:
    """Writes the file, and gives the largest difference between its probabilities and the model's."""
    try:
        import onnx
        import onnxruntime
        from jax2onnx import to_onnx
    except ImportError as error:
        raise UserError(f"export needs the onnx extra: pip install 'fer-jax[onnx]' ({error})") from None
    blueprint, spec, variables = model.blueprint, model.blueprint.preprocessing, jax.device_get(model.variables)

    def probabilities(faces: Array) -> Array:
        return jax.nn.softmax(blueprint.view_outputs(variables, faces, together=True).mean(0))

    with ops.plain():
        shape = ("batch", spec.size, spec.size, spec.channels)
        graph = to_onnx(
            probabilities, [shape], None, "fer_jax", OPSET, input_names=["faces"], output_names=["probabilities"]
        )
    facts = {"classes": model.classes, "preprocessing": dataclasses.asdict(spec), "aligned": model.aligned}
    onnx.helper.set_model_props(graph, {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()})
    onnx.checker.check_model(graph)

    content, probes = graph.SerializeToString(), _probes(model)
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    theirs = [session.run(None, {"faces": part.astype(np.float32)})[0] for part in (probes[:1], probes[1:])]
    with jax.default_matmul_precision("highest"):
        difference = float(np.abs(np.concatenate(theirs) - model.probabilities(probes)).max())
    if not difference <= TOLERANCE:
        raise UserError(f"ONNX Runtime's answers differ from the model's by {difference:.2g}, so nothing was written")
    with files.replacing(path) as draft:
        draft.write_bytes(content)
    return difference
