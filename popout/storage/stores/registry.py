"""Telling which object store a URL is in."""

import pkgutil

from popout.errors import PopoutError
from popout.storage.options import StorageOptions
from popout.storage.stores.base import ObjectStore

_STORES = {
    ("s3", "s3a"): "s3:S3",
    ("gs", "gcs"): "gcs:GoogleCloudStorage",
    ("az", "abfs", "abfss"): "azure:AzureBlobs",
    ("hf",): "hf:Hub",
}
"""Each module is named as the extra that it needs. Only the chosen is imported."""


def store_type(protocol: str) -> type[ObjectStore] | None:
    if not (name := next((it for names, it in _STORES.items() if protocol in names), None)):
        return None
    try:
        kind: type[ObjectStore] = pkgutil.resolve_name(f"{__package__}.{name}")
    except ImportError as error:
        extra = name.partition(":")[0]
        raise PopoutError(
            f"{protocol}:// URLs need the `{extra}` extra. "
            f"In popout's checkout: pip install '.[{extra}]'"
        ) from error
    return kind


def open_store(
    kind: type[ObjectStore], rest: str, options: StorageOptions
) -> tuple[ObjectStore, str]:
    """Open the store of a URL, with those options that it reads. Returns it and the path."""
    path, options = kind.locate(rest.rstrip("/"), options)
    own = StorageOptions(**{name: getattr(options, name) for name in kind.takes})
    return kind.shared(own), path
