"""Whether a stored video stands, is to be done again, or is refused because that would erase results."""

import json
from dataclasses import dataclass, replace

from maskshed.prompts.corrections import PromptLayers, stored_digests
from maskshed.run.job import Job, split_settings
from maskshed.run.plan import QueuedVideo, layered_prompts
from maskshed.store.records import VideoRecord
from maskshed.store.work import stored_prompts
from maskshed.video.fingerprints import confirmed
from maskshed.video.opening import index_video

KEEP_BOTH = "To keep both, use another store, or give this one another video_id in a --manifest"


class RefusalError(Exception):
    """A video is stored, and not as this run would store it."""


@dataclass(frozen=True)
class Keep:
    source_fingerprint: str
    """As the source lies now."""


@dataclass(frozen=True)
class Redo:
    earlier: PromptLayers | None
    """The stored prompts, if they carry over."""


def compare(job: Job, queued: QueuedVideo) -> Keep | Redo:
    """Raises `RefusalError` if doing the video again takes the user's word."""
    stored, uri = queued.stored, queued.source.uri
    assert stored is not None
    if stored.source_fingerprint is None:  # Its row of `videos` was lost. Only its prompts are known.
        return Redo(None if job.afresh else _earlier(queued))
    source_fingerprint = confirmed(uri, stored.source_fingerprint, trust_stamp=not queued.has_moved)
    if source_fingerprint is None:
        if queued.has_moved:
            raise RefusalError(f"its id is taken by {stored.source}, which has other bytes. {KEEP_BOTH}")
        cause = "the source's bytes have changed, so it may be another video of the same name"
        _need_overwrite(
            job, stored, [cause], "and its prompts and corrections" if stored.prompts_fingerprint else ""
        )
        return Redo(None)

    differences = _other_settings(job, stored, queued.record(job, "done"))
    stands = not differences and not queued.is_lost
    digest, base_digest = stored_digests(stored.prompts_fingerprint)
    video = None if queued.given is None else index_video(uri)

    def wanted(earlier: PromptLayers | None) -> PromptLayers:
        return layered_prompts(job, replace(queued, earlier=earlier), video)

    if job.afresh:
        return Keep(source_fingerprint) if stands and wanted(None).digest == digest else Redo(None)
    if stands and not job.add and wanted(None).digest in (digest, base_digest):
        return Keep(source_fingerprint)  # The usual case, for which the stored prompts need not be read.

    earlier = _earlier(queued)
    if earlier.digest != digest:
        if wanted(None).digest != digest:
            differences.append("its stored prompts were lost, and this command does not give them all")
        _need_overwrite(job, stored, differences)
        return Redo(None)
    prompts = wanted(earlier)
    if prompts.digest == digest:
        if stands:
            return Keep(source_fingerprint)
    elif not job.add:
        differences.append("it is stored with other prompts, which --add adds to")
    _need_overwrite(job, stored, differences, "but keeps its corrections" if prompts.corrections else "")
    return Redo(earlier)


def _earlier(queued: QueuedVideo) -> PromptLayers:
    stored = queued.stored
    assert stored is not None
    table = stored_prompts(queued.work.folder, stored)
    if stored.source_fingerprint is None:
        return PromptLayers.stored(table, PromptLayers.stored(table, None).digest)
    return PromptLayers.stored(table, stored.prompts_fingerprint)


def _need_overwrite(job: Job, stored: VideoRecord, differences: list[str], prompts: str = "") -> None:
    if differences and not job.overwrite:
        frames = f"frames {stored.span.start} to {stored.span.stop - 1}"
        loss = ", ".join(filter(None, [f"--overwrite erases its stored masks of {frames}", prompts]))
        raise RefusalError(f"{'; '.join(differences)}; {loss}. {KEEP_BOTH}")


def _other_settings(job: Job, stored: VideoRecord, wanted: VideoRecord) -> list[str]:
    if stored.method != wanted.method:
        return [f"it is stored with method {stored.method}"]
    (old_method, old), (new_method, new) = (split_settings(record.settings) for record in (stored, wanted))
    old["discover"], new["discover"] = stored.discovered, wanted.discovered
    if job.afresh or not job.method.continues(old_method):
        old, new = old | old_method, new | new_method
    names = sorted(name for name in old | new if old.get(name) != new.get(name))
    changes = ", ".join(f"{name} was {json.dumps(old.get(name))}" for name in names)
    return [f"it is stored with other settings ({changes})"] if names else []
