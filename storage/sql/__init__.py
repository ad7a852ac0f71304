"""SQL over the tiers: the views, the sandbox, and `views.sql` for stock DuckDB."""
