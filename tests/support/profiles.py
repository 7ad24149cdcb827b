"""A colour profile that cannot be ignored unnoticed: sRGB with red and blue exchanged."""

from PIL import Image, ImageCms

_SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = _SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def swap_red_and_blue(image):
    return Image.merge("RGB", image.split()[::-1])
