"""`popout demo`: the main job, on the photographs that scikit-image ships."""

from importlib import resources

from popout.pipelines.report import report
from popout.pipelines.run.main import run
from popout.pipelines.run.summary import Summary
from popout.storage.location import Location, Url, storage_errors

_PHOTOS = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png"),
    *("grass.png", "horse.png", "motorcycle_left.png", "rocket.jpg"),
)


def demo(out: Url) -> tuple[Summary, str]:
    """Run on copies of the photos, kept in `out`. Returns the summary and the report's place."""
    photos = Location.of(out) / "sample-photos"
    with storage_errors(f"write to {photos}"):
        for name in _PHOTOS:
            if not (photos / name).exists():
                (photos / name).write((resources.files("skimage") / "data" / name).read_bytes())
    # The model may be new since the last demo. Its rows are kept; `out` is never cleared unasked.
    summary = run(
        str(photos),
        out,
        write="mask,cutout,crop",
        crop=["1:1", "16:9"],
        keep_old_rows=True,
        address="local",
    )
    return summary, report(out)
