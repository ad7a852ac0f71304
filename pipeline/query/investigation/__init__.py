"""Following the money: an address, a trail, and the report of an incident."""
