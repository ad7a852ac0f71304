"""Names and units for what a chain spells in hex."""

from pipeline.names.book import Names
from pipeline.names.chains import Chain
from pipeline.names.lists import Token
from pipeline.names.units import exact_units, rounded_units, short_hex

__all__ = ["Chain", "Names", "Token", "exact_units", "rounded_units", "short_hex"]
