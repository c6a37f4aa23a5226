"""Everything that people read. It is built once, as a `Document`, and a back end then writes it in one format."""
