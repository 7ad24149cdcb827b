"""On PYTHONPATH, this lets the CPU stand in for a GPU in any process that has STAND_IN_GPU set.

Everything else is as on a GPU: the scheduling, the sandboxes' questions, torch, and the batches.
"""

import os
import sys

if os.environ.get("STAND_IN_GPU") and "popout.executors.sandbox" not in sys.orig_argv:
    import importlib.abc
    import importlib.machinery

    class _Patcher(importlib.abc.MetaPathFinder):
        """Patches two modules as they are imported, so that other processes need not load torch."""

        def find_spec(self, name, path, target=None):
            if name not in ("popout.backends.torch", "popout.executors.devices"):
                return None
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            execute = spec.loader.exec_module

            def patched(module):
                execute(module)
                module.DEVICE = "cpu"
                exec("def gpu_problem(): return None", vars(module))

            spec.loader.exec_module = patched
            return spec

    sys.meta_path.insert(0, _Patcher())
