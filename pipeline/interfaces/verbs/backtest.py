"""Evidence: how high known incidents rank in the user's own history."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pipeline.interfaces.verbs.access import Access
from pipeline.query.backtest.results import IncidentRank


def backtest(
    access: Access,
    incidents: str | os.PathLike[str] | Mapping[str, str | Iterable[str]],
    *,
    chain_id: int | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> list[IncidentRank]:
    """Score the stored history again, in chain order and untaught, and rank each incident.

    `incidents` is a file, or maps each name to its transaction hashes. The store is not
    changed. `on_progress` is given the number of rows replayed since its last call.
    """
    from pipeline.query.backtest.incidents import checked, read_incidents
    from pipeline.query.backtest.ranks import rank_incidents

    if isinstance(incidents, Mapping):
        listed = checked(incidents)
    else:
        listed = read_incidents(Path(incidents))
    tell = on_progress or (lambda _: None)
    return rank_incidents(access.store, access.config, listed, chain_id, tell)
