"""The decision memo and the files that CI reads. A memo is built once, as blocks, and then written in any format."""
