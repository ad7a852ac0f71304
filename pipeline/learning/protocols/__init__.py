"""A row's protocol: the user's name, else a shipped one, else a learned family, else the callee."""
