"""A video's prompts in two layers: those of the command that stored it, and the corrections of `--add`.

The store keeps the corrections as a video's last rows of `prompts`. Its `prompts_fingerprint` is
`DIGEST:BASE:COUNT`: the digest of all rows, that of the command's own prompts, and the number of corrections.
The first release wrote the digest alone, so there any row that the command does not give is a correction.
"""

import functools
from dataclasses import dataclass, field

import pyarrow as pa

from maskshed.prompts.video_prompts import StoredPrompt, digest_of, in_order, merged, rows_of, table_of

_NO_PROMPTS = digest_of([])
_MIXED = "mixed"


@dataclass(frozen=True)
class PromptLayers:
    base: list[StoredPrompt] = field(default_factory=list)
    """The command's prompts, less those that a correction has replaced."""
    corrections: list[StoredPrompt] = field(default_factory=list)
    """Also those that have no effect now, such as one outside the range."""
    base_digest: str = _NO_PROMPTS
    """Of the command's prompts as it gave them."""
    mixed: bool = False
    """`base` may hold corrections too."""

    @classmethod
    def stored(cls, table: pa.Table, fingerprint: str | None) -> "PromptLayers":
        rows = list(rows_of(table))
        _, base_digest, count, mixed = _parse(fingerprint)
        edge = len(rows) - count
        return cls(rows[:edge], rows[edge:], base_digest, mixed)

    @property
    def rows(self) -> list[StoredPrompt]:
        return self.base + self.corrections

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.rows)

    @property
    def table(self) -> pa.Table:
        return table_of(self.rows)

    @property
    def fingerprint(self) -> str | None:
        parts = [self.digest, self.base_digest, str(len(self.corrections)), *[_MIXED] * self.mixed]
        return ":".join(parts) if self.rows else None

    def corrected(self, rows: list[StoredPrompt]) -> "PromptLayers":
        """After `--add`, which has made `rows` of this video's."""
        return _split(rows, self.base, self.base_digest, self.mixed)

    def rebased(self, base: list[StoredPrompt]) -> "PromptLayers":
        """The corrections on top of a command's prompts."""
        if (base_digest := digest_of(base)) == self.base_digest:
            return self
        labelled = {row.object_id for row in base if row.label and row.object_id}
        corrections = [
            row._replace(label=None) if row.object_id in labelled else row
            for row in (*self._corrections_in_base(base), *self.corrections)
        ]
        return _split(merged(base, corrections), base, base_digest, mixed=False)

    def _corrections_in_base(self, base: list[StoredPrompt]) -> list[StoredPrompt]:
        """A detector's rows are none, and nor is a row that a changed command gives another form."""
        if not self.mixed:
            return []
        given = set(map(_shape, base))
        is_repeated = given <= set(map(_shape, self.base))
        restated = set() if is_repeated else {(row.frame, row.object_id) for row in base}
        return [
            row
            for row in self.base
            if row.object_id and row.score is None
            if _shape(row) not in given and (row.frame, row.object_id) not in restated
        ]


def stored_digests(fingerprint: str | None) -> tuple[str, str]:
    """Those of all of a stored video's prompts, and of its command's."""
    return _parse(fingerprint)[:2]


def _parse(fingerprint: str | None) -> tuple[str, str, int, bool]:
    if fingerprint is None:
        return _NO_PROMPTS, _NO_PROMPTS, 0, False
    digest, *rest = fingerprint.split(":")
    return (digest, rest[0], int(rest[1]), _MIXED in rest) if rest else (digest, digest, 0, True)


def _shape(row: StoredPrompt) -> StoredPrompt:
    """An object's label may change under all of its rows."""
    return row._replace(score=None, label=None if row.object_id else row.label)


def _split(rows: list[StoredPrompt], base: list[StoredPrompt], base_digest: str, mixed: bool) -> PromptLayers:
    given, rows = set(map(_shape, base)), in_order(rows)
    return PromptLayers(
        [row for row in rows if _shape(row) in given],
        [row for row in rows if _shape(row) not in given],
        base_digest,
        mixed,
    )
