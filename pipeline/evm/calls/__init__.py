"""What an input asks for: its function, its arguments, and the calls wrapped in it."""

from pipeline.evm.calls.abi import CUT as CUT
from pipeline.evm.calls.abi import Fit as Fit
from pipeline.evm.calls.decoding import Call as Call
from pipeline.evm.calls.decoding import calls_of as calls_of
from pipeline.evm.calls.decoding import decode_input as decode_input
