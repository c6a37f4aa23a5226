"""The log itself: entries as bytes, hashes, keys and checkpoints."""
