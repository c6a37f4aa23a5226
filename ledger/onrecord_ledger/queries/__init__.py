"""Questions to a ledger, and the only way in which other packages read its state.

Each takes a `LedgerReader`, so that a folder, Redis and the HTTP API answer alike.
"""
