"""What happened in a transaction: its kind, who gained and lost, and one sentence that says so."""

from pipeline.evm.account.outcome import Party as Party
from pipeline.evm.account.summary import Account as Account
from pipeline.evm.account.summary import account_of as account_of
