"""On PYTHONPATH, this makes the JPEG decoder crash or hang on files whose comment says so."""

import ctypes
import sys

if "popout.executors.sandbox" in sys.orig_argv:
    import simplejpeg

    _decode = simplejpeg.decode_jpeg

    def _poisoned_decode(data, *arguments, **options):
        if b"poison: crash" in data:
            ctypes.string_at(0)
        while b"poison: hang" in data:
            ctypes.PyDLL(None).sleep(1000)  # In C, and holding the interpreter's lock.
        return _decode(data, *arguments, **options)

    simplejpeg.decode_jpeg = _poisoned_decode
