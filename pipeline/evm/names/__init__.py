"""Names and units for what a chain spells in hex."""

from pipeline.evm.chains import Chain as Chain
from pipeline.evm.names.book import Names as Names
from pipeline.evm.names.lists import Token as Token
from pipeline.evm.names.tokens import TokenRow as TokenRow
from pipeline.evm.names.tokens import TokenStore as TokenStore
from pipeline.evm.names.units import exact_units as exact_units
from pipeline.evm.names.units import rounded_units as rounded_units
from pipeline.evm.names.units import short_hex as short_hex
