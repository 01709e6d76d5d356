import gzip
import zlib

import brotli

from egressgate.wire.secrets.decode import zstd

CODINGS = {
    "gzip": ("gzip", gzip.compress),
    "two members": ("GZIP", lambda x: gzip.compress(x[:9]) + gzip.compress(x[9:])),
    "deflate": ("deflate", zlib.compress),
    "bare deflate": ("deflate", lambda x: zlib.compress(x, wbits=-15)),
    "br": ("br", lambda x: brotli.compress(x, quality=2)),
    "zstd": ("zstd", zstd.compress),
    "both": ("gzip, zstd", lambda x: zstd.compress(gzip.compress(x))),
}
"""The field's value, and what makes such a body."""
