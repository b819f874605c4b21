import os
import subprocess
import sys

# Permissions do not stop root, so numba's own places are taken away from it instead.
SCRIPT = """
from numba.core import caching
caching.CacheImpl._locator_classes = [caching.UserProvidedCacheLocator]
import numpy as np
from maskshed_stages.segmenter.refine import _tile_kinds
_tile_kinds(np.ones((2, 2), np.float32), np.zeros((8, 8), np.uint16), 0, 0, 1, 1)
"""


def test_compiling_is_announced_and_cached_where_only_the_temporary_folder_can_be_written(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    first, second = (
        subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, check=True)
        for _ in range(2)
    )
    assert first.stderr.count(b"Compiling") == 1 and not second.stderr
    assert list(tmp_path.glob("maskshed-*/numba/*/*.nbc"))
