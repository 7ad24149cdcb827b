"""The shipped models, as parameters. One whose trunk has not been fetched is skipped."""

import huggingface_hub
import pytest

from popout.models import registry


def _parameter(folder):
    source = folder.description.get("publisher")
    absent = source and not huggingface_hub.try_to_load_from_cache(
        source["repository"], "model.safetensors", revision=source["revision"]
    )
    reason = "its trunk is not in the Hugging Face cache"
    return pytest.param(folder.name, marks=pytest.mark.skipif(bool(absent), reason=reason))


_FOLDERS = list(map(registry.find, registry.shipped_names()))
MODELS = list(map(_parameter, _FOLDERS))
NETWORKS = [_parameter(folder) for folder in _FOLDERS if folder.description["kind"] == "net"]
