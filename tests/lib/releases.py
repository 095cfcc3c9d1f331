"""The programs of earlier releases, which scripts/test builds from this repository's history."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("BULKHEAD_CACHE", Path.home() / ".cache/bulkhead"))
FIRST = CACHE / "release-45c024d/bulkhead"  # with version 1 of each format, and of the pinned layout
LAST = CACHE / "release-ab90df4/bulkhead"
