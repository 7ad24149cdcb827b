"""`popout predict`: one photo, through the processor that a run uses."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeGuard

from popout.errors import PopoutError
from popout.models import registry
from popout.models.escalation import Escalation
from popout.ops import formats
from popout.outputs.base import Output
from popout.outputs.registry import requested_outputs
from popout.outputs.style import FORMATS, Settings
from popout.processor.pool import ProcessorPool, Request

if TYPE_CHECKING:
    from popout.models.model import ImageLike

type Target = str | os.PathLike[str] | IO[bytes]


def predict(
    image: "ImageLike",
    *,
    mask: Target | None = None,
    cutout: Target | None = None,
    crop: str | Iterable[str] = (),
    model: str | os.PathLike[str] = "default",
    escalate: str | os.PathLike[str] | None = None,
    below: float | None = None,
    background: str | None = None,
    trim: bool = False,
    canvas: str | None = None,
    fill: str | float | None = None,
    size: int | None = None,
    format: str | None = None,
    quality: int | None = None,
    credits: bool = False,
    timeout: float = 30,
) -> dict[str, Any]:
    """Find the salient objects of one photo, and return its row.

    Each call loads the model. For many photos, use `load` or `run`.

    Args:
        image: A path, a binary file object, a file's bytes, a PIL image or a uint8 array.
        mask: A path or a binary file object for the mask, as PNG.
        cutout: The same for the cut-out. A path's suffix chooses its format.
        crop: Shapes to find a crop of, such as "16:9".
        model: A shipped model's name, a folder or URL that `popout train` made, or an ONNX file.
        escalate: A second model, such as "best", if the first doubts its mask.
        below: The confidence under which it does. By default 0.9.
        background: Behind the cut-out: a CSS colour, "blur", or a picture's file.
        trim: Crop the cut-out's transparent margins.
        canvas: Centre the cut-out on a canvas of this size, such as "2000x2000".
        fill: The share of the canvas that the subject takes. By default "85%".
        size: Scale the cut-out to this longer side, in pixels.
        format: "png", "jpg", "webp" or "avif", for a cut-out that has no suffix.
        quality: From 1 to 100, for a format other than PNG.
        credits: Carry the photo's credit and copyright fields over to the cut-out.
        timeout: Seconds for the image, and as many again for each 20 megapixels.

    Raises:
        UnreadableImageError: The file is broken, or too large.
        PopoutError: A file that popout did not write is in the way.
    """
    if timeout <= 0:
        raise PopoutError("--timeout must be above zero.")
    targets = {kind: it for kind, it in (("mask", mask), ("cutout", cutout)) if it is not None}
    paths = {k: Path(it).expanduser() for k, it in targets.items() if _is_path(it)}
    if "mask" in paths and paths["mask"].suffix.lower() != ".png":
        raise PopoutError(f"a mask is a PNG file. Name it {paths['mask'].stem}.png.")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise PopoutError("--mask and --cutout name the same file.")
    kind = _format(paths.get("cutout"), format)
    settings = Settings(
        background, trim, canvas, fill, size, None, None, kind, quality, None, credits
    )
    if cutout is None and settings != Settings():
        raise PopoutError("those options shape a cut-out, so they need --cutout FILE.")
    outputs = requested_outputs(list(targets) or "none", crop, settings)
    chosen = registry.find(model)
    pool = ProcessorPool(chosen, 1, False, timeout, Escalation.requested(chosen, escalate, below))
    with contextlib.closing(pool):
        pool.start_first()
        name, data = _read(image)
        for kind, path in paths.items():
            _check_free(path, outputs[kind], data)
        row, files = pool(Request(data, name, outputs))
    for kind, target in targets.items():
        if kind in paths:
            _write(paths[kind], files[kind].data)
        else:
            target.write(files[kind].data)  # type: ignore[union-attr]
    return row | {kind: os.fspath(path) for kind, path in paths.items()}


def _is_path(value: Any) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def _format(cutout: Path | None, given: str | None) -> str | None:
    if cutout is None or not cutout.suffix:
        return given
    named, asked = (
        it.lower().lstrip(".").replace("jpeg", "jpg") for it in (cutout.suffix, given or "")
    )
    if named not in FORMATS or asked not in ("", named):
        raise PopoutError(f"{cutout.name} must end in {asked or ', '.join(FORMATS)}.")
    return named


@contextlib.contextmanager
def _plain_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PopoutError(f"cannot {action}: {error.strerror or error}") from error


def _read(image: Any) -> tuple[str, Any]:
    """Give the image's name, and the image in a form that can go to a sandbox."""
    if _is_path(image):
        with _plain_errors(f"read {image}"), open(Path(image).expanduser(), "rb") as file:
            return _read(file)
    if not hasattr(image, "read"):
        return "", bytes(image) if isinstance(image, bytearray | memoryview) else image
    return os.path.basename(str(getattr(image, "name", ""))), formats.read_within_limit(image)


def _check_free(path: Path, output: Output, image: Any) -> None:
    with _plain_errors(f"write {path}"):
        if not os.path.lexists(path):
            return
        held = path.read_bytes()
    if isinstance(image, bytes) and held == image:
        raise PopoutError(f"{path} is the photo itself. Choose another name.")
    if held and not output.has_own_form(held):
        raise PopoutError(f"{path} is not as popout wrote it. Choose another name, or delete it.")


def _write(path: Path, data: bytes) -> None:
    """Store the whole file or none of it. `Location` would take a tenth of a second to import."""
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with _plain_errors(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
