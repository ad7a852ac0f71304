"""Names and units for what a chain spells in hex."""

from pipeline.names.book import Names as Names
from pipeline.names.chains import Chain as Chain
from pipeline.names.lists import Token as Token
from pipeline.names.units import exact_units as exact_units
from pipeline.names.units import rounded_units as rounded_units
from pipeline.names.units import short_hex as short_hex
