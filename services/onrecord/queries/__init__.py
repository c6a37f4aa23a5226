"""Questions to a ledger. Each takes a `Reader`, so that a folder, Redis and the HTTP API answer alike."""
