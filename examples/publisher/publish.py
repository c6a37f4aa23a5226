"""Publishes a run with FastStream, and prints how it ended.

    python publish.py LEDGER_ID EXPERIMENT BASELINE_FILE CHALLENGER_FILE

ONRECORD_LEDGER is the publisher's Redis URL, and ONRECORD_KEY a token with the role runner.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from faststream.redis import RedisBroker, StreamSub
from parcel import parcel

WAIT_SECONDS = 120


async def publish(ledger: str, experiment: str, baseline: str, challenger: str) -> dict[str, Any]:
    files = {"baseline": Path(baseline).read_bytes(), "challenger": Path(challenger).read_bytes()}
    message = parcel(os.environ["ONRECORD_KEY"], ledger, experiment, files)
    receipt_stream = f"onrecord:receipts:{message['publication']['actor']}"
    receipts: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    endings: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    broker = RedisBroker(os.environ["ONRECORD_LEDGER"], apply_types=False, logger=None)
    async with asyncio.timeout(WAIT_SECONDS), broker:
        # Each subscription starts from a fixed place, taken before publishing, so that no answer can slip past.
        client = await broker.connect()
        for stream, queue in ((receipt_stream, receipts), ("onrecord:verdicts", endings)):
            newest = await client.xrevrange(stream, count=1)
            broker.subscriber(stream=StreamSub(stream, last_id=newest[0][0].decode() if newest else "0"))(queue.put)
        await broker.start()

        sent = await broker.publish(message, stream="onrecord:inbox")
        while (receipt := await receipts.get())["message"] != sent.decode():
            pass
        if not receipt["accepted"]:
            sys.exit(f"refused: {receipt['problem']['message']}")
        ended: dict[str, Any] | None = receipt["ended"]
        while not ended or ended["run"] != receipt["run"]:
            ended = await endings.get()
        return ended


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    print(json.dumps(asyncio.run(publish(*sys.argv[1:])), indent=2))
