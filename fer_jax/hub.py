"""Finding pretrained files: one that the user names, or a download from the Hugging Face hub."""

import hashlib
import threading
from pathlib import Path

from fer_jax.errors import UserError

_PATIENCE = 3.0


def at_hand(repository: str, filename: str) -> bool:
    """Whether the file is cached, or the hub offers it within a few seconds."""
    import huggingface_hub

    if isinstance(huggingface_hub.try_to_load_from_cache(repository, filename), str):
        return True
    answers = []

    def ask() -> None:
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, filename), timeout=_PATIENCE)
        except Exception:
            return
        answers.append(True)

    # The request's own timeout does not cover a name lookup that hangs.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_PATIENCE)
    return bool(answers)


def download(repository: str, filename: str, flag: str, sha256: str = "") -> Path:
    """The file from the local hub cache, or else from the hub. `flag` is the one that takes a local copy."""
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, filename)
        path = Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:
        raise UserError(
            f"cannot get {filename} from the Hugging Face repository {repository} ({type(error).__name__}). "
            f"Download it from https://huggingface.co/{repository} and pass {flag}=FILE"
        ) from None
    if sha256 and hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise UserError(f"{path}: not the published file (its SHA-256 differs); delete it and try again")
    return path
