"""Everything that people read. It is built once, as a `Report`, and a back end then writes it in one format."""
