"""On PYTHONPATH, this makes a sandbox crash, hang, spy or raise on JPEGs whose comment says so."""

import ctypes
import os
import sys

if "popout.executors.sandbox" in sys.orig_argv:
    import simplejpeg

    from popout.errors import UnreadableImageError

    _decode = simplejpeg.decode_jpeg

    def _poisoned_decode(data, *arguments, **options):
        if b"poison: crash" in data:
            ctypes.string_at(0)
        if b"poison: whole pod" in data:
            os.kill(os.getppid(), 9)
            os._exit(1)
        if b"poison: spy" in data:
            raise UnreadableImageError(f"spied: {os.environ.get('AWS_SECRET_ACCESS_KEY')}")
        while b"poison: hang" in data:
            ctypes.PyDLL(None).sleep(1000)  # In C, and holding the interpreter's lock.
        return _decode(data, *arguments, **options)

    simplejpeg.decode_jpeg = _poisoned_decode

    from popout.ops.photo import Photo

    _preview = Photo.preview

    def _buggy_preview(photo, side):
        return {}["our own bug"] if b"poison: bug" in photo._source else _preview(photo, side)

    Photo.preview = _buggy_preview
