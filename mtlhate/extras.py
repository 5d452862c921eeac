"""The optional dependencies."""

from importlib.util import find_spec

from mtlhate.errors import ConfigError

EXTRAS = dict.fromkeys(["onnx", "onnxscript", "onnxruntime"], "onnx") | {"krippendorff": "annotation"}
EXTRAS |= dict.fromkeys(["shap", "umap", "wordcloud"], "analysis")


def lacking(*modules: str) -> str | None:
    """What to install, if any of these is missing."""
    for module in modules:
        if not find_spec(module):
            return f"{module} is not installed. In the project's folder, run: pip install '.[{EXTRAS[module]}]'"
    return None


def require(*modules: str) -> None:
    if remedy := lacking(*modules):
        raise ConfigError(remedy)
