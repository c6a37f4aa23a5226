"""Questions to a ledger. Each takes a `LedgerReader`, so that a folder, Redis and the HTTP API answer alike."""
