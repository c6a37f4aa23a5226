"""The Redis streams that publishers use."""

INBOX = "onrecord:inbox"
GATEWAYS_GROUP = "gateways"
RECEIPTS = "onrecord:receipts:"
ANONYMOUS = "anonymous"
VERDICTS = "onrecord:verdicts"

# The field in which FastStream puts a message, and looks for one.
DATA = b"__data__"

MAX_PARCEL_BYTES = 64 * 2**20
KEPT_RECEIPTS = 10_000
RECEIPT_SECONDS = 7 * 24 * 3600
KEPT_ANNOUNCEMENTS = 100_000
