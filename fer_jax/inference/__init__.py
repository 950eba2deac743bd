"""Using a finished model: tables from photos, videos and a camera; Grad-CAM; ONNX."""
