"""What pricing and kinds need of a batch that depends on no earlier row."""

from typing import NamedTuple

from pipeline.evm.facts.columns import Facts
from pipeline.learning.kinds.money import Money
from pipeline.learning.prices.prices import Quotes


class Groundwork(NamedTuple):
    """Any thread may make it. It serves once, since pricing fills it in."""

    facts: Facts
    quotes: Quotes
    money: Money

    @classmethod
    def of(cls, facts: Facts) -> "Groundwork":
        return cls(facts, Quotes.of(facts), Money(facts))

    def priced(self) -> Money:
        self.money.facts = self.quotes.priced()
        return self.money
