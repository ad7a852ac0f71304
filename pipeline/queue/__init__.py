"""What the analyst reads: the queue, and the account of one transaction."""
