"""Libraries whose module depends on the Python version."""

import sys

ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
