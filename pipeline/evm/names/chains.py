"""The chains that Golem knows by name."""

import msgspec


class Chain(msgspec.Struct, frozen=True):
    """`wrapped` is the token that stands one for one for the `native` unit."""

    id: int
    name: str
    native: str = "ETH"
    wrapped: str | None = None
    explorer: str | None = None

    def link(self, hash_or_address: str) -> str | None:
        """Give the block explorer's page of a transaction or an address."""
        if self.explorer is None:
            return None
        kind = "address" if len(hash_or_address) == 42 else "tx"
        return f"{self.explorer.rstrip('/')}/{kind}/{hash_or_address}"
