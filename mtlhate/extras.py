"""The optional dependencies."""

from importlib.util import find_spec

from mtlhate.errors import ConfigError

EXTRAS = {  # each module, and the package that brings it
    "onnx": {"onnx": "onnx", "onnxscript": "onnxscript", "onnxruntime": "onnxruntime"},
    "serve": {"fastapi": "fastapi", "uvicorn": "uvicorn", "prometheus_client": "prometheus-client"},
    "annotation": {"krippendorff": "krippendorff"},
    "analysis": {"shap": "shap", "umap": "umap-learn", "wordcloud": "wordcloud"},
}


def lacking(extra: str) -> str | None:
    """What to install, if any of it is missing."""
    if missing := [package for module, package in EXTRAS[extra].items() if not find_spec(module)]:
        return f"Run 'pip install {' '.join(missing)}', or in the project's folder: pip install '.[{extra}]'"
    return None


def require(extra: str) -> None:
    """Refuse to go on without an extra's packages, and say how to install them."""
    if remedy := lacking(extra):
        raise ConfigError(f"This needs the extra '{extra}'. {remedy}")
