"""Each transaction's kind and its dollars at stake. docs/kinds.md gives the rules in words."""
