"""A shipped model whose frozen backbone comes from its publisher, on first use."""

from pathlib import Path

from popout.errors import PopoutError
from popout.models.config import GRAPH, STRIPPED_GRAPH, ModelConfig, sha256


def assemble(folder: Path, config: ModelConfig) -> bytes:
    """Fetch the backbone, and return the graph as it was trained."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    from popout.ops.net.backbone import restore_backbone

    assert config.publisher is not None
    repository, revision = config.publisher.repository, config.publisher.revision
    try:
        file = hf_hub_download(repository, "model.safetensors", revision=revision, token=False)
        with safe_open(file, "numpy") as weights:
            graph = restore_backbone((folder / STRIPPED_GRAPH).read_bytes(), weights.get_tensor)
    except Exception as error:  # Each of the hub's HTTP clients has errors of its own.
        raise PopoutError(
            f"cannot fetch {repository} from huggingface.co: {error}\n"
            "Without a network, copy ~/.cache/popout from a machine that has used this model."
        ) from error
    if sha256(graph) != config.files[GRAPH]:
        raise PopoutError(
            f"the fetched trunk is not the one that {folder.name} was trained on. "
            f"Delete {repository} from the Hugging Face cache."
        )
    return graph
