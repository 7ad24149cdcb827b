"""On PYTHONPATH, this makes a sandbox crash, hang or raise on JPEG files whose comment says so."""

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

    from popout.ops.photo import Photo

    _preview = Photo.preview

    def _buggy_preview(photo, side):
        return {}["our own bug"] if b"poison: bug" in photo._source else _preview(photo, side)

    Photo.preview = _buggy_preview
