"""Judging a run together with the earlier runs of its trial (docs/record.md)."""
