from pathlib import Path

GOLDEN = Path(__file__).parent
EXPORTS = sorted(path.parent for path in GOLDEN.glob("*/ledger.jsonl"))
