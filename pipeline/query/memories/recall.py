"""`recall`: the episodes that a transaction, or a few words, bring back."""

import re
from collections.abc import Callable, Sequence

import msgspec

from hdc import Vector
from hdc.memory.concepts import ConceptAlgebra
from hdc.memory.hippocampus import Hippocampus, Trace
from pipeline.core.errors import NotFoundError
from pipeline.learning.memories.codec import unpack
from pipeline.learning.memories.episodes import Episode, Episodes, EpisodesState, vector_of
from pipeline.learning.memories.results import RecalledEpisode
from pipeline.learning.memories.vocabulary import SIGNAL_WORDS, feature_words, name_words
from pipeline.query.memories.find import parse
from storage import Store

Learned = Sequence[tuple[int, bytes]]  # a chain's id, and the episodes of one of its shards

_HASH = re.compile(r"0x[0-9a-f]{64}")


def memories_of(learned: Learned) -> list[tuple[int, Hippocampus[Episode]]]:
    return [(chain, Episodes(unpack(state, EpisodesState)).memory) for chain, state in learned]


def recall(store: Store, learned: Learned, cue: str | None, n: int) -> list[RecalledEpisode]:
    memories = memories_of(learned)
    traces = [(chain, m, t) for chain, m in memories for t in m.long_term + m.staging]
    if not traces:
        return []
    if cue is None:
        found = [_described(*held) for held in traces]
    else:
        asked = _read_cue(store, cue, [trace.episode for *_, trace in traces])
        found = [
            _described(chain, memory, match.trace, match.cosine, completed=match.completed)
            for chain, memory in memories
            for match in memory.recall(asked)
        ]
    found.sort(key=lambda episode: (-(episode.similarity or 0), -episode.strength))
    # A label reaches every shard of its chain, and is told once.
    distinct: dict[tuple[int, str, str | None], RecalledEpisode] = {}
    for episode in found:
        distinct.setdefault((episode.chain_id, episode.hash, episode.label), episode)
    return [_placed(store, episode) for episode in list(distinct.values())[:n]]


def _read_cue(
    store: Store, cue: str, episodes: list[Episode]
) -> Vector | Callable[[Episode], float]:
    if _HASH.fullmatch(tx_hash := cue.strip().lower()):
        rows = store.find([tx_hash], columns=["features"]).transactions
        if not rows.num_rows:
            raise NotFoundError(f"transaction {tx_hash} is not in the store; ingest it first")
        return vector_of(rows["features"][0].as_py())
    labels = (word for episode in episodes for word in name_words(episode.label))
    protocols = {word for episode in episodes for word in name_words(episode.protocol)}
    algebra = ConceptAlgebra(
        [*feature_words(), *SIGNAL_WORDS, *labels], also=protocols.__contains__
    )
    terms = parse(algebra, cue.replace("*", "+"), ". A transaction hash is a cue too")

    def likeness(episode: Episode) -> float:
        words = {*episode.concepts, *name_words(episode.label), *name_words(episode.protocol)}
        description = [(word,) for word in sorted(words)]
        share = algebra.share_held(terms, description) if words else 0.0
        return share if share > 0.5 else 0.0

    return likeness


def _described(
    chain_id: int,
    memory: Hippocampus[Episode],
    trace: Trace[Episode],
    cosine: float | None = None,
    *,
    completed: bool = False,
) -> RecalledEpisode:
    copied = ("hash", "block_number", "time", "label", "note", "protocol", "concepts")
    return RecalledEpisode(
        **{key: getattr(trace.episode, key) for key in copied},
        chain_id=chain_id,
        stage="long_term" if trace in memory.long_term else "staging",
        strength=round(trace.strength, 3),
        similarity=None if cosine is None else round(cosine, 3),
        confidence=None if cosine is None else round(cosine * trace.strength, 3),
        completed=completed,
    )


def _placed(store: Store, episode: RecalledEpisode) -> RecalledEpisode:
    """A label does not say where its transaction is; the store does, until it is pruned."""
    if episode.block_number is not None:
        return episode
    columns = ["block_number", "block_time", "protocol"]
    rows = store.find([episode.hash], chain_id=episode.chain_id, columns=columns).transactions
    if not rows.num_rows:
        return episode
    time = rows["block_time"].cast("timestamp[ms]").cast("int64")[0].as_py()
    return msgspec.structs.replace(
        episode,
        block_number=rows["block_number"][0].as_py(),
        time=None if time is None else time // 1000,
        protocol=rows["protocol"][0].as_py(),
    )
