"""Salient object detection for whole image archives."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

from popout.errors import PopoutError, StorageError, UnreadableImageError
from popout.version import __version__ as __version__

if TYPE_CHECKING:
    from popout.models.model import Model
    from popout.models.prediction import Prediction
    from popout.ops.geometry import Box
    from popout.pipelines.evaluation.main import evaluate
    from popout.pipelines.export.main import export
    from popout.pipelines.load import load
    from popout.pipelines.predict import predict
    from popout.pipelines.predictor import Predictor
    from popout.pipelines.report import report
    from popout.pipelines.run.main import run
    from popout.pipelines.run.summary import Summary
    from popout.pipelines.status import Status, status
    from popout.pipelines.train_net import train_net
    from popout.pipelines.train_rst import train_rst
    from popout.pipelines.train_ssd import train_ssd

# onnxruntime reports its use to its maker, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Box",
    "Model",
    "PopoutError",
    "Prediction",
    "Predictor",
    "Status",
    "StorageError",
    "Summary",
    "UnreadableImageError",
    "evaluate",
    "export",
    "load",
    "predict",
    "report",
    "run",
    "status",
    "train_net",
    "train_rst",
    "train_ssd",
]

# Each name is imported when it is first used, so that `popout --help` loads no library.
_MODULES = {
    "Box": "ops.geometry",
    "Model": "models.model",
    "Prediction": "models.prediction",
    "Predictor": "pipelines.predictor",
    "Status": "pipelines.status",
    "Summary": "pipelines.run.summary",
    "evaluate": "pipelines.evaluation.main",
    "export": "pipelines.export.main",
    "load": "pipelines.load",
    "predict": "pipelines.predict",
    "report": "pipelines.report",
    "run": "pipelines.run.main",
    "status": "pipelines.status",
    "train_net": "pipelines.train_net",
    "train_rst": "pipelines.train_rst",
    "train_ssd": "pipelines.train_ssd",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'popout' has no attribute {name!r}")
    return pkgutil.resolve_name(f"popout.{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
