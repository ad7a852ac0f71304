"""The name that a store keeps for life, and passes on in its legacy."""

import uuid
from dataclasses import dataclass

from pipeline.core.errors import UsageError


@dataclass(frozen=True)
class GolemId:
    """A store's UUID.

    >>> GolemId.parse("9cf986da-90f8-4a88-8000-000000000001").default_name
    'golem-9cf986'
    """

    uuid: uuid.UUID

    @classmethod
    def new(cls) -> "GolemId":
        return cls(uuid.uuid4())

    @classmethod
    def parse(cls, text: str) -> "GolemId":
        try:
            return cls(uuid.UUID(text))
        except ValueError:
            raise UsageError(f"{text!r} is not a Golem id: expected a UUID") from None

    @property
    def default_name(self) -> str:
        return f"golem-{self.uuid.hex[:6]}"

    def __str__(self) -> str:
        return str(self.uuid)
