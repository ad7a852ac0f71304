"""Mending one shard: work out a manifest of its sound files, and swap it in at one stroke.

A checkpoint that cannot be used stays listed as a missing file. So no writer goes on with a blank
model, even if the repair is killed before its caller has learned the rows again.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from storage.files.checked import CheckedFile, Checksum
from storage.files.cold import part_name
from storage.files.faults import crash_point
from storage.files.heights import heights_in
from storage.files.manifest import CATALOG, HEAD, Blob, Catalog, Head, decode, encode
from storage.files.warm import Frame
from storage.read.shard import Shard, Snapshot
from storage.repair import cold, derive, warm
from storage.repair.accounts import balance
from storage.repair.draft import Draft
from storage.repair.findings import Workshop
from storage.repair.salvage import Salvage, replace_hot, salvage
from storage.types.batch import CHILDREN
from storage.types.errors import DamageError
from storage.types.ranges import Ranges
from storage.types.schema import ROW_TABLES
from storage.types.selection import LARGEST

_HOT_ONLY = (
    "alerts of monitors and of drift, withdrawn alerts, messages not yet sent, traces that waited "
    "for their blocks, and the monitors' running sums"
)
_MANIFEST_ONLY = (
    "the latest Kafka offsets, which heights were pruned, and the scores of orphaned transactions. "
    "Rows that an old reorg removed may be back"
)


def _problem(check: Callable[[], object]) -> str | None:
    try:
        check()
    except DamageError as error:
        return error.problem
    return None


def repair_shard(
    shop: Workshop, shard: Shard, encoder: int, peers: Sequence[Snapshot], doubt: str | None = None
) -> None:
    """`doubt` is a way in which sound files disagree. The caller holds the shard's lock."""
    found, before = salvage(shard.hot_path), len(shop.findings)
    draft = Draft(shop, shard, found.entries)
    listed = draft.listed
    if listed:
        draft.head = decode(found.entries[HEAD], Head)
        draft.catalog = decode(found.entries[CATALOG], Catalog)
        _unfold(draft)
        retractions = []
    else:
        retractions = _list_files(draft, found, encoder)
    if found.problem or doubt or not listed:
        complete = found.whole and listed and not doubt
        extent = "whatever its damaged part held of" if found.entries or found.copies else "all"
        losses = [] if complete else [f"{extent} {_HOT_ONLY}"]
        shop.note(
            shard.hot_path,
            found.problem or doubt or "it has no manifest",
            rebuilt=f"{'the' if listed else 'the manifest,'} block hashes, tokens and counts",
            lost="; ".join(losses + ([] if listed else [_MANIFEST_ONLY])) or None,
        )
    _mend_rows(draft)
    stale_keys = _mend_state(draft)
    if len(shop.findings) == before:
        _keep_leftovers(draft, shard.snapshot())
        return
    if draft.rows_changed or doubt or not found.whole:
        derive.replay_retractions(draft, retractions)
        _derive(
            draft, peers, heights_known=found.whole and listed, hiding_known=listed and not doubt
        )
        balance(draft, found.copies)
    elif stale_keys:
        derive.derive_keys(draft)
    _commit(draft)


def _unfold(draft: Draft) -> None:
    """Make every part loose, finding those of a damaged page on the disk."""
    pages, draft.catalog.pages, damaged = draft.catalog.pages, [], []
    for page in pages:
        file = draft.shard.page_file(page)
        try:
            draft.catalog.loose += file.parts()
        except DamageError as error:
            damaged.append((page, error))
        else:
            if problem := _problem(file.read):
                draft.shop.note(file.path, problem, rebuilt="its list, which was sound")
    for page, harm in damaged:
        folder = (draft.shard.cold / part_name(0, page.table, page.chain_id, 0)).parent
        parts = cold.adopt_parts(draft, (p for p in draft.files() if p.parent == folder), page.span)
        short = page.rows - sum(part.rows for part in parts)
        lost = f"{short:,} rows of {page.table}{cold.lose_from(draft, page)}" if short > 0 else None
        draft.shop.note(harm.path, harm.problem, rebuilt="its list, from the files", lost=lost)


def _list_files(draft: Draft, found: Salvage, encoder: int) -> list[Frame]:
    """Make a manifest of what is on the disk. An earlier head still tells how far reading got."""
    heads = [decode(value, Head) for value in found.copies.get(HEAD, ())]
    head = max(heads, key=lambda each: each.version, default=Head(encoder_version=encoder))
    draft.head, head.segments, head.preview, head.orphans = head, [], None, None
    frames = warm.adopt_logs(draft)
    cold.adopt_parts(
        draft, (p for p in draft.files() if p.suffix == ".parquet"), Ranges.span(0, LARGEST)
    )
    first_row = min((f.header.seqs[0] for f in frames if f.header.seqs[1] >= 0), default=LARGEST)
    first_record = min(
        (f.header.records[0] for f in frames if f.header.records[1] >= 0), default=LARGEST
    )
    for part in list(draft.catalog.loose):
        if part.seqs[0] >= (first_row if part.table in ROW_TABLES else first_record):
            draft.catalog.loose.remove(part)  # its log was being archived, and is still there
        elif part.table in ROW_TABLES:
            head.next_seq = max(head.next_seq, part.seqs[1] + 1)
        else:
            head.next_record = max(head.next_record, part.seqs[1] + 1)
    head.next_frame = max(head.next_frame, 1 if draft.catalog.loose else 0)
    _void_checkpoint(draft)
    return frames


def _void_checkpoint(draft: Draft) -> None:
    head = draft.head
    head.beneath, head.preview, head.checkpoint_frame = [], None, 0
    head.checkpoint = Blob(draft.new_number(), Checksum(0, 0, 0))


def _mend_rows(draft: Draft) -> None:
    head, snapshot = draft.head, draft.snapshot()
    for segment in list(head.segments):
        if problem := _problem(partial(snapshot.check_frames, segment)):
            whole = warm.mend_log(draft, segment, problem)
            if not whole and head.checkpoint_frame < head.next_frame:  # frames have new numbers
                _void_checkpoint(draft)
    for part in list(draft.catalog.loose):
        if problem := _problem(draft.shard.part_file(part).read):
            cold.mend_part(draft, part, problem)


def _mend_state(draft: Draft) -> bool:
    """Let go of the damaged files that hold no rows. True if the keys must be made anew."""
    head, snapshot = draft.head, draft.snapshot()

    def harmed(file: CheckedFile, rebuilt: str | None = None, lost: str | None = None) -> bool:
        if problem := _problem(file.read):
            draft.shop.note(file.path, problem, rebuilt=rebuilt, lost=lost)
        return bool(problem)

    blobs = snapshot.blobs
    layers = [blobs[blob.number] for blob in head.layers if blob.checksum.size]
    if [file for file in layers if harmed(file, "the checkpoint")]:
        _void_checkpoint(draft)
    if head.preview and harmed(blobs[head.preview.number], "nothing: the checkpoint serves"):
        head.preview = None
    forgotten = "the scores of orphaned transactions, which are scored anew if they return"
    if head.orphans and harmed(blobs[head.orphans.number], lost=forgotten):
        head.orphans = None
    for segment in head.segments:
        copies = [blobs[each.blob.number] for each in segment.joined]
        if [file for file in copies if harmed(file, "nothing: it was a copy of the warm log")]:
            segment.joined = []
    return bool([run for run in snapshot.runs.values() if harmed(run.file, "the keys")])


def _derive(
    draft: Draft, peers: Sequence[Snapshot], *, heights_known: bool, hiding_known: bool
) -> None:
    chains, known = derive.chains_of(draft), dict(draft.entries) if heights_known else {}
    if not heights_known:
        derive.derive_heights(draft, chains)
    if draft.adopted or not heights_known:
        derive.kill_orphans(draft, chains)
    derive.derive_heights(draft, chains)
    _note_lost_blocks(draft, known)
    derive.derive_tokens(draft, chains)
    derive.derive_keys(draft)
    derive.settle_twins(draft, peers, hide=not hiding_known)
    for chain_id in chains:
        if draft.rows_changed and (short := derive.kill_short_blocks(draft, chain_id)):
            derive.derive_heights(draft, chains)
            _note_gap(draft, chain_id, short, "some or all of the transactions of ")
        for table in CHILDREN:
            if lacking := cold.match_children(draft, chain_id, table):
                lost = f"the {table} of {lacking:,} transactions of chain {chain_id}, now unknown"
                draft.shop.note(draft.shard.cold / table, "rows are missing", lost=lost)
    derive.recount(draft, chains)


def _note_lost_blocks(draft: Draft, before: dict[bytes, bytes]) -> None:
    """A lost warm log cannot say which blocks it held, but the hot file's old entries can."""
    for chain_id in draft.head.chains:
        had, has = (
            {n for n, height in heights_in(entries, chain_id).items() if height.seq is not None}
            for entries in (before, draft.entries)
        )
        if gone := sorted(had - has):
            _note_gap(draft, chain_id, gone)


def _note_gap(draft: Draft, chain_id: int, heights: Sequence[int], what: str = "") -> None:
    spans = Ranges.of(np.array(heights, np.int64)).pairs()
    draft.shop.lost_heights[chain_id] += [(start, stop - 1) for start, stop in spans]
    lost = f"{what}{len(heights):,} of its blocks, from {heights[0]} to {heights[-1]}"
    draft.shop.note(draft.shard.path, f"chain {chain_id} has a new gap", lost=lost)


def _commit(draft: Draft) -> None:
    head, snapshot = draft.head, draft.snapshot()
    head.next_file = draft.new_number()
    head.version, head.catalog_version = head.version + 1, head.catalog_version + 1
    entries = draft.entries | {HEAD: encode(head), CATALOG: encode(draft.catalog)}
    crash_point("repair.files_written")
    replace_hot(draft.shop, draft.shard.hot_path, entries)
    _keep_leftovers(draft, snapshot)


def _keep_leftovers(draft: Draft, snapshot: Snapshot) -> None:
    """Set aside what the next writer would delete: unlisted files, and the ends of logs."""
    listed = {file.path for file in snapshot.checked_files()}
    for segment in snapshot.head.segments:
        listed.add(path := draft.shard.segment_path(segment.number))
        if path.stat().st_size > segment.end:
            draft.shop.set_aside(path, copy=True)
    for path in set(draft.files()) - listed:
        draft.shop.set_aside(path)
