"""The tables and passages that the memo, the terminal's screens and the pages are put together from."""
