"""The local paths that every node of a cluster must see."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from maskshed.errors import UsageError
from maskshed.io import files


@dataclass(frozen=True)
class SharedPaths:
    paths: tuple[str, ...]

    @classmethod
    def among(cls, locations: Iterable[files.Location]) -> "SharedPaths":
        """Those that this process sees. A URL is the same everywhere, and a missing file fails by itself."""
        return cls(tuple(filter(os.path.exists, map(files.absolute, locations))))

    def check(self, node: str) -> None:
        for path in self.paths:
            if not os.path.exists(path):
                raise UsageError(
                    f"the cluster's node {node} cannot see {path}: "
                    "mount it on every node, or use an object store"
                )
