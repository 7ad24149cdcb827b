"""Measurements of speed, memory and accuracy. Run each as `python -m benchmarks.NAME`."""

import popout  # noqa: F401 - it turns off onnxruntime's telemetry, before anything imports that.
