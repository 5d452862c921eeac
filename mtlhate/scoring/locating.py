"""From the name of a saved model to its folder, which may first have to come from the Hugging Face hub."""

from pathlib import Path

from mtlhate import hub
from mtlhate.console import log
from mtlhate.data.saved import MANIFEST
from mtlhate.errors import ModelError

MODEL_FILES = ["*.json", "*.safetensors", "README.md", "code/*.py"]  # so never a pickle; the code runs only if trusted


def folder_of(model: str | Path) -> str | Path:
    """Return a folder as it is, and for an id on the hub the folder that it is downloaded to."""
    if not hub.is_hub_id(model):
        return model
    log.info("There is no folder %s, so it is taken for an id on the Hugging Face hub.", model)
    if not hub.has_file(str(model), MANIFEST):
        raise ModelError(
            f"There is no folder {model}, and no mtlhate model of that name was found on the Hugging Face hub or in "
            "its cache. A private model needs 'hf auth login'."
        )
    return hub.download(str(model), MODEL_FILES)
