"""The sandbox's subprocess. It ends when its parent's pipe closes, so it never outlives it by more than one job."""

import gc
import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module

from onrecord_schemas.errors import OnrecordError

LENGTH_BYTES = 8


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for module in sys.argv[1:]:
        import_module(module)
    gc.freeze()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while True:
            seconds, job, args, kwargs = pickle.load(sys.stdin.buffer)
            # The alarm's default action ends the process even inside native code.
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                reply = pickle.dumps((None, job(*args, **kwargs)))
            except OnrecordError as error:
                reply = pickle.dumps((error, None))
            except Exception as error:
                # The message could quote evidence, and this text can end up on the record.
                place = traceback.extract_tb(error.__traceback__)[-1]
                reply = pickle.dumps((f"{type(error).__name__} in {place.name}, line {place.lineno}", None))
            signal.setitimer(signal.ITIMER_REAL, 0)
            replies.writelines((len(reply).to_bytes(LENGTH_BYTES), reply))
            replies.flush()
            del args, kwargs, reply


if __name__ == "__main__":
    main()
