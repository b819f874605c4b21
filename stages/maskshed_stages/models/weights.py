"""Pretrained models: the extra that runs them, and their files, from the model hub or a user's folder."""

import importlib.util
import json
import logging
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

FILES = ("config.json", "model.safetensors")
"""All that is read of a model. Neither can hold code."""


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    """Raises ValueError, with the command that installs the extra, if a module is missing."""
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise ValueError(f"{purpose} needs {', '.join(missing)}: run {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """It names this very Python, and the place that maskshed was installed from."""
    origin = json.loads(distribution("maskshed").read_text("direct_url.json") or "{}")
    pip, url, vcs = [sys.executable, "-m", "pip", "install"], origin.get("url"), origin.get("vcs_info")
    if origin.get("dir_info", {}).get("editable"):
        return shlex.join([*pip, "--editable", f"{url2pathname(urlsplit(url).path)}[{extra}]"])
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return shlex.join([*pip, f"maskshed[{extra}] @ {url}" if url else f"maskshed[{extra}]"])


@dataclass(frozen=True)
class Weights:
    name: str
    """On the Hugging Face hub."""
    revision: str | None = None
    folder: Path | None = None
    """If given, the hub is not used. It holds a folder named as the model is, after the slash."""

    def fetch(self) -> Path:
        """The folder of `FILES`. One process of a machine downloads them, once, with progress bars."""
        if self.folder:
            own = self.folder / self.name.rpartition("/")[2]
            if not all((own / file).is_file() for file in FILES):
                raise ValueError(f"{own} must hold {' and '.join(FILES)}: {self._advice(own)}")
            return own
        from huggingface_hub import hf_hub_download

        def download(cached: bool) -> Path:
            paths = [
                hf_hub_download(self.name, f, revision=self.revision, local_files_only=cached) for f in FILES
            ]
            return Path(paths[0]).parent

        with suppress(OSError):
            return download(cached=True)
        logging.getLogger("maskshed").warning("Downloading %s from the model hub, once.", self.name)
        try:
            return download(cached=False)
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            cause = re.split(r"\.\s|\n", str(error))[0]
            advice = self._advice(Path("FOLDER", self.name.rpartition("/")[2]))
            raise ValueError(
                f"{self.name} cannot be fetched from the model hub ({cause}). "
                f"On a machine that reaches it, {advice}, and then give --weights FOLDER"
            ) from error

    def _advice(self, folder: Path) -> str:
        return f"run `hf download {self.name} {' '.join(FILES)} --local-dir {folder}`"
