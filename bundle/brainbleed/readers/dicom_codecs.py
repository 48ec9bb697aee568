"""A pydicom decoding plugin for the JPEG family, on imagecodecs. It is fast, thread-safe and freely licensed."""

from importlib.util import find_spec
from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

PLUGIN = "imagecodecs"
CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(
        [uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], "jpeg2k_decode"
    ),
}
DECODER_DEPENDENCIES = dict.fromkeys(CODECS, (PLUGIN,))


def is_available(transfer_syntax: str) -> bool:
    return transfer_syntax in CODECS and find_spec(PLUGIN) is not None


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    import imagecodecs

    # The JPEG decoder would fill a frame that is cut short with gray.
    if b"\xff\xd9" not in encoded[-16:]:
        raise ValueError("the compressed image has no end marker")
    pixels = getattr(imagecodecs, CODECS[runner.transfer_syntax])(encoded)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
