"""On PYTHONPATH, this makes the JPEG decoder crash or hang on files whose comment says so."""

import ctypes
import sys

if "popout.runtime.sandbox" in sys.orig_argv:
    from PIL import JpegImagePlugin

    _load = JpegImagePlugin.JpegImageFile.load

    def _poisoned_load(image):
        if image.info.get("comment") == b"crash":
            ctypes.string_at(0)
        while image.info.get("comment") == b"hang":
            ctypes.PyDLL(None).sleep(1000)  # In C, and holding the interpreter's lock.
        return _load(image)

    JpegImagePlugin.JpegImageFile.load = _poisoned_load
