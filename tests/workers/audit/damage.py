"""Ways to damage a ledger in a folder or in Redis, as a slip with the store's own tools would."""

import sqlite3
from contextlib import closing
from pathlib import Path

import redis

from onrecord_ledger.stores.redis import CHAIN


def sql(folder, *statements):
    with closing(sqlite3.connect(Path(folder, "ledger.sqlite"), isolation_level=None)) as database:
        for statement in statements:
            database.execute(statement)


def delete(address, *seqs):
    if str(address).startswith("redis"):
        with redis.Redis.from_url(address) as server:
            server.xdel(CHAIN, *(id for seq in seqs for id, _ in server.xrange(CHAIN, seq, seq)))
    else:
        sql(address, *(f"DELETE FROM entries WHERE seq = {seq}" for seq in seqs))


def append(folder, line):
    sql(folder, f"INSERT INTO entries SELECT max(seq) + 1, x'{line.hex()}' FROM entries")


def alter(folder, old, new):
    sql(folder, f"UPDATE entries SET line = CAST(replace(line, '{old}', '{new}') AS BLOB)")
