"""A shipped model whose frozen trunk comes from its publisher, on first use."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import safe_open

from popout.errors import PopoutError
from popout.ops.net.backbone import restore_backbone


def assemble(hollow: Path, repository: str, revision: str) -> bytes:
    try:
        file = hf_hub_download(repository, "model.safetensors", revision=revision, token=False)
        with safe_open(file, "numpy") as weights:
            return restore_backbone(hollow.read_bytes(), weights.get_tensor)
    except Exception as error:  # Each of the hub's HTTP clients has errors of its own.
        raise PopoutError(
            f"cannot fetch {repository} from huggingface.co: {error}\n"
            "Without a network, copy ~/.cache/popout from a machine that has used this model."
        ) from error
