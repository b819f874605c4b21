"""The fitted networks, their file, and running them on OpenCV."""

import hashlib
import io
import json
import threading
import zipfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.segmenter.layout import LATER_GROUPS, PLANES, cue_names

VERSION = 2
"""Version 2 names the groups of cues that each network takes. Version 1 takes all but `LATER_GROUPS`."""
ROLES = ("track", "seed", "find", "refine")
RELEASED = {"fast": ("2bcce38e3d283616",), "accurate": ("fe133d6fc01bf841",)}
"""The digests of the parameters that earlier releases shipped."""
BASIS = "basis.npy"
MOST_BYTES = 64 << 20

_loaded = threading.local()
"""OpenCV's networks hold their own buffers, so each thread keeps those that it ran last."""


@dataclass(frozen=True)
class Parameters:
    """The file is a zip archive: `about.json`, an ONNX graph for each role, and perhaps a basis."""

    graphs: dict[str, bytes]
    cues: dict[str, tuple[str, ...]]
    """The groups in each network's input, in order."""
    about: dict[str, Any]
    basis: Array | None = None
    """What `accurate` projects its network's features on. Its file alone has one."""

    @property
    def kind(self) -> str:
        """The method whose cues these fit."""
        return "fast" if self.basis is None else "accurate"

    @classmethod
    def read(cls, path: Path) -> "Parameters":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                    raise ValueError(f"{path} is too large to be a parameters file")
                about = json.loads(archive.read("about.json"))
                if about["version"] not in (1, VERSION):
                    raise ValueError(
                        f"{path} has version {about['version']}, not 1 or {VERSION}: run `maskshed fit` again"
                    )
                graphs = {role: archive.read(f"{role}.onnx") for role in ROLES}
                basis = np.load(io.BytesIO(archive.read(BASIS))) if BASIS in archive.namelist() else None
            for graph in graphs.values():
                _network(graph)
            cues = (
                about["cues"]
                if about["version"] > 1
                else _first_cues("fast" if basis is None else "accurate")
            )
            if unknown := {name for role in ROLES for name in cues[role]} - PLANES.keys():
                raise ValueError(f"{path} needs the cues {', '.join(sorted(unknown))}: upgrade maskshed")
            return cls(graphs, {role: tuple(cues[role]) for role in ROLES}, about, basis)
        except OSError as error:
            raise ValueError(f"{path} cannot be read: {error.strerror}") from error
        except (
            zipfile.BadZipFile,
            KeyError,
            TypeError,
            RecursionError,
            json.JSONDecodeError,
            cv2.error,
        ) as error:
            raise ValueError(f"{path} is not a parameters file from `maskshed fit`") from error

    def to_bytes(self) -> bytes:
        members = {f"{role}.onnx": graph for role, graph in self.graphs.items()}
        members["about.json"] = json.dumps(
            {**self.about, "version": VERSION, "cues": self.cues}, indent=1
        ).encode()
        if self.basis is not None:
            np.save(array := io.BytesIO(), self.basis)
            members[BASIS] = array.getvalue()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return buffer.getvalue()

    @cached_property
    def digest(self) -> str:
        """Of the networks."""
        return _digest(b"".join(self.graphs[role] for role in ROLES))

    def describe(self) -> dict[str, str]:
        """All in it that decides a result."""
        return {"parameters": self.digest} | (
            {} if self.basis is None else {"basis": _digest(self.basis.tobytes())}
        )

    def run(self, role: str, planes: Array) -> Array:
        """One network's output planes for (planes, height, width) float32 input."""
        loaded = vars(_loaded)
        if role not in loaded or loaded[role][0] != self.digest:
            loaded[role] = self.digest, _network(self.graphs[role])
        network = loaded[role][1]
        network.setInput(planes[None])
        return network.forward()[0]


def _first_cues(kind: str) -> dict[str, list[str]]:
    return {role: [name for name in cue_names(role, kind) if name not in LATER_GROUPS] for role in ROLES}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _network(graph: bytes) -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))


@cache
def shipped(kind: str = "fast") -> Parameters:
    return Parameters.read(Path(__file__).with_name("shipped") / f"{kind}.zip")
