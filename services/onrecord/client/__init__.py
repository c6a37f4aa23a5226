"""The Python client. It works alike on a folder, a Redis URL and an http(s) URL."""

from onrecord.client.audits import Audits
from onrecord.client.batches import Batches
from onrecord.client.cases import Cases
from onrecord.client.evidence import Evidence
from onrecord.client.labels import Labelling
from onrecord.client.members import Members
from onrecord.client.records import Records
from onrecord.client.reports import Reports


class Client(Batches, Cases, Labelling, Records, Reports, Members, Audits, Evidence):
    """The command line's verbs as methods. Failures raise the subclasses of `onrecord.OnrecordError`."""
