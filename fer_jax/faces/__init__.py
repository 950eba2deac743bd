"""Finding faces in photos, and cutting them out."""

from pathlib import Path

from fer_jax import hub
from fer_jax.errors import require_one_of
from fer_jax.faces.geometry import Detector, Face, align, as_square, central, crop, frame, with_landmarks

DETECTORS = ("yunet", "mtcnn", "haar")
_YUNET = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

__all__ = [
    "DETECTORS", "Detector", "Face", "align", "as_square", "central", "crop", "detector", "frame",
    "with_landmarks", "yunet_at_hand",
]  # fmt: skip


def yunet_at_hand() -> bool:
    return hub.at_hand(*_YUNET)


def detector(
    name: str = "yunet", weights: str = "", aligning: bool = True, flag: str = "--config.data.detector_path"
) -> Detector:
    """A detector by name.

    Args:
        name: One of `DETECTORS`.
        weights: YuNet's ONNX file, MTCNN's folder or a cascade's XML file.
        aligning: False gives squares as FER2013 has them and no landmarks, several times faster.
        flag: What an error calls `weights`.
    """
    require_one_of("data.detector", name, DETECTORS)
    path = Path(weights).expanduser() if weights else None
    # Imported here, since most runs need neither OpenCV nor MTCNN.
    if name == "mtcnn":
        from fer_jax.faces.mtcnn import MTCNN

        detect: Detector = MTCNN(path)
    else:
        from fer_jax.faces.opencv import Haar, YuNet

        if name == "haar":
            return Haar(path, quick=not aligning)
        detect = YuNet(path or hub.download(*_YUNET, flag, _YUNET_SHA256), quick=not aligning)
    return detect if aligning else lambda image: [*map(as_square, detect(image))]
