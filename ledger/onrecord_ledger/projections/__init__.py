"""The state that is derived from the chain. Only this package reads it; others ask `queries`."""
