"""What `families` returns. A checkpoint holds it too, so its fields are a format."""

import msgspec


class Family(msgspec.Struct, frozen=True, kw_only=True):
    """Protocols and contracts whose transactions look alike."""

    name: str
    chain_id: int
    members: list[str]  # those with a prototype of their own, the most typical first
    provisional: int  # unknown contracts that one transaction placed here
    transactions: int  # stored under the family's name since it formed
    cohesion: float  # the members' mean cosine with the family
    nearest: str | None  # the family most like this one
