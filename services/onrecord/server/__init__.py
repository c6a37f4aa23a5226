"""The team service: the HTTP API, the request gateway, and what it takes to run them."""
