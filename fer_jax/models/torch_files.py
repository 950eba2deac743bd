"""A PyTorch checkpoint's tensors by name, from a safetensors file or through PyTorch's weights-only loader."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fer_jax.errors import UserError
from fer_jax.models import tensors

PICKLED = (".pt", ".pth", ".tar", ".bin", ".ckpt")


def _unpickled(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise UserError(f"{path}: reading this needs PyTorch; install it, or save the weights as safetensors") from None
    if torch.__version__ < "2.6":
        raise UserError(f"{path}: PyTorch's weights-only loader is unsafe before 2.6, and this is {torch.__version__}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise UserError(
            f"{path}: not a whole file of plain tensors; a partial download, a web page, a Git LFS pointer, "
            f"or a pickled program, which is never run? ({type(error).__name__})"
        ) from None
    for key in ("state_dict", "model_state_dict", "model"):
        content = content.get(key, content) if isinstance(content, Mapping) else content
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise UserError(f"{path}: expected a state_dict, which holds tensors by name")
    return {str(name): tensor.detach().float().numpy() for name, tensor in content.items()}


def read(path: Path) -> dict[str, np.ndarray]:
    """float32, without the prefix that DataParallel adds."""
    found = _unpickled(path) if path.suffix.lower() in PICKLED else tensors.read(path)
    return {name.removeprefix("module."): tensor.astype(np.float32) for name, tensor in found.items()}
