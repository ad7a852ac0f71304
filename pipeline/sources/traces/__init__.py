"""Call traces that come without their transactions: replies of nodes, and tables."""
