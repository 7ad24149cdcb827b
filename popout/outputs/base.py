"""The interface of an output, and the names of its files."""

import hashlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from popout.ops.png import is_own_png
from popout.outputs.style import Settings

if TYPE_CHECKING:
    from popout.models.prediction import Prediction

Row = dict[str, Any]

# Steps that leave the folder, what exFAT or some other storage cannot hold, and folders that
# would take the name of a neighbour's file.
_UNSAFE = re.compile(
    r'(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f\\<>:"|?*]|[. ]/|\.(png|jpg|webp|avif)/|^_/', re.IGNORECASE
)


@dataclass(frozen=True)
class OutputOptions:
    """The options of a run that say what to make."""

    write: frozenset[str]
    aspects: tuple[str, ...] = ()
    settings: Settings = field(default_factory=Settings)
    renditions: dict[str, Settings] = field(default_factory=dict)
    masks_in_rows: bool = False


class EncodedFile(NamedTuple):
    suffix: str
    data: bytes


@dataclass(frozen=True)
class Output(ABC):
    """One thing to make of each image: a file, values in its row, or both.

    The driver loads these modules too, and the sandboxes need no pyarrow. So they import
    decoders and pyarrow only inside the methods that use them.
    """

    kind: ClassVar[str]
    """Its name in the column `products`, and in `--write` if it is a file."""
    folder: ClassVar[str | None] = None
    """Where its files go in OUT, if it has any."""
    suffixes: ClassVar[tuple[str, ...]] = (".png",)
    needs_pixels: ClassVar[bool] = False
    """Whether it takes the photo to make this, and not only the mask."""

    label: str = ""
    """Tells apart the outputs of one kind that an image has side by side."""
    variant: str = ""
    """Its settings. Another variant replaces this one."""

    @property
    def name(self) -> str:
        return f"{self.kind} {self.label}".strip()

    @property
    def own_folder(self) -> str:
        return f"{self.folder}/{self.label.replace(':', 'x')}".rstrip("/")

    @property
    def has_template(self) -> bool:
        """Whether the user says what its files are called."""
        return False

    @property
    def pixels(self) -> int:
        """The most pixels that its picture has, if that does not follow from the photo's size."""
        return 0

    @classmethod
    def requested(cls, options: OutputOptions) -> list[Self]:
        """List the outputs of this kind that the options ask for."""
        return [cls()] if cls.kind in options.write else []

    @classmethod
    def columns(cls) -> dict[str, Any]:
        """Give the Arrow type of each column that this kind adds to the results."""
        return {cls.kind: "string"}

    @abstractmethod
    def render(self, found: "Prediction", row: Row) -> EncodedFile | None:
        """Encode this output's file, or put its values in the row."""

    def link(self, row: Row, file: str | None) -> None:
        """Put the name of this output's file in the row."""
        row[self.kind] = file

    @classmethod
    def has_own_form(cls, data: bytes) -> bool:
        """Tell whether a file of which there is no checksum came from this kind's encoder."""
        return is_own_png(data)

    def file_names(
        self, path: str, suffix: str, hashed: bool = False, key: str | None = None
    ) -> Iterator[str]:
        """Yield the names in OUT that the input's file may take, the most readable first.

        None leaves the output's folder. `hashed` leaves out the one that spells the path.
        """
        folder, encoded = self.own_folder, path.encode()
        too_long = len(encoded) > 800 or max(map(len, encoded.split(b"/"))) > 250
        if not (hashed or too_long or _UNSAFE.search(path)):
            yield f"{folder}/{path}{suffix}"
        tail = re.sub(r"[^\w.-]+", "_", path.rstrip("/").rpartition("/")[2], flags=re.ASCII)[-60:]
        for attempt in itertools.count():
            digest = hashlib.sha256(encoded + bytes(attempt)).hexdigest()[:32]
            yield f"{folder}/_/{digest[:2]}/{digest}-{tail}{suffix}"
