"""Following the money, and naming the addresses met on the way."""

from collections.abc import Sequence

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.core.taint import terminal_safe
from pipeline.evm.names.units import told_apart
from pipeline.evm.transaction import checked_hex, find_each, is_address
from pipeline.interfaces.verbs.access import Access
from pipeline.interfaces.verbs.similar import close_ones
from pipeline.query.investigation.dealing import Dealing
from pipeline.query.investigation.history import History, chain_of
from pipeline.query.investigation.results import AddressName, Profile, Report, Trail
from pipeline.query.investigation.trail import trail_of
from pipeline.query.queue.reader import Reader
from storage.types.entries import AddressNameEntry

HOPS = 5
_MOST_HOPS = 20
_LONGEST_NAME = 60
_LOOKALIKES = 5


def address(access: Access, address: str, *, chain_id: int | None = None) -> Profile:
    """Say what the stored history shows of an address: its funder, dealings, alerts and labels."""
    from pipeline.query.investigation.profile import profile_of

    address, reader = checked_hex(address, "address", 40), Reader(access.store, access.config)
    history = History(access.store, reader.names, chain_of(access.store, address, chain_id))
    return told_apart(lambda: profile_of(history, reader, address))


def trail(
    access: Access, start: str, *, back: bool = False, hops: int = HOPS, chain_id: int | None = None
) -> Trail:
    """Follow what a transaction's winners gained, or all that an address paid.

    With `back`, follow what the actor paid, or all that the address received, to its sources.
    """
    _check_hops(hops)
    names = Reader(access.store, access.config).names
    origin: Dealing | str
    if is_address(start):
        origin = checked_hex(start, "address", 40)
        chain_id = chain_of(access.store, origin, chain_id)
    else:
        wanted = checked_hex(start, "transaction hash or address", 64)
        origin = Dealing(find_each(access.store, [wanted], chain_id)[0], names)
        chain_id = origin.chain.id
    history = History(access.store, names, chain_id)
    return told_apart(lambda: trail_of(history, origin, back=back, hops=hops))


def report(
    access: Access,
    tx_hash: str,
    *,
    hops: int = HOPS,
    notes: str | Sequence[str] = (),
    chain_id: int | None = None,
) -> Report:
    """Write up an incident. `notes` join the notes of its labels; `markdown` has the document."""
    from pipeline.query.investigation.report import report_of

    _check_hops(hops)
    reader = Reader(access.store, access.config)
    origin = Dealing(find_each(access.store, [tx_hash], chain_id)[0], reader.names)
    history = History(access.store, reader.names, origin.chain.id)
    given = [notes] if isinstance(notes, str) else notes

    def write() -> Report:
        close = close_ones(access, origin.row["hash"], _LOOKALIKES, origin.chain.id)
        return report_of(history, reader, origin, close, hops=hops, notes=given)

    return told_apart(write)


def name_address(
    access: Access, address: str, name: str, *, chain_id: int | None = None
) -> AddressName:
    """Give an address the name that Golem prints for it, on one chain or all. No score changes."""
    address, name = checked_hex(address, "address", 40), " ".join(str(name).split())
    if not 0 < len(name) <= _LONGEST_NAME or terminal_safe(name) != name:
        raise UsageError(f"a name is 1 to {_LONGEST_NAME} printable characters")
    # No learner reads a name, so there is no writer to wait for.
    access.writable_store().journal.append(AddressNameEntry(chain_id, address, name))
    return AddressName(address=address, chain_id=chain_id, name=name)


def unname_address(
    access: Access, address: str, *, chain_id: int | None = None
) -> list[AddressName]:
    """Take back an address's name on one chain, or all its names. Returns those taken."""
    address = checked_hex(address, "address", 40)
    own = [one for one in address_names(access) if one.address == address]
    if not (taken := [one for one in own if chain_id in (None, one.chain_id)]):
        where = "" if chain_id is None else f" for chain {chain_id} alone"
        raise NotFoundError(f"{address} was given no name{where}")
    for one in taken:
        access.store.journal.append(AddressNameEntry(one.chain_id, address, None))
    return taken


def address_names(access: Access) -> list[AddressName]:
    """List the names that users gave, oldest first."""
    given = access.store.address_names().items()
    return [AddressName(address=a, chain_id=chain, name=name) for (chain, a), name in given]


def _check_hops(hops: int) -> None:
    if not 1 <= hops <= _MOST_HOPS:
        raise UsageError(f"hops must be between 1 and {_MOST_HOPS}, not {hops}")
