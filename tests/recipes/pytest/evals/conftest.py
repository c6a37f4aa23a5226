import os
from pathlib import Path


def pytest_terminal_summary(terminalreporter):
    """Keeps the last line that pytest prints."""
    parts, _ = terminalreporter.build_summary_stats_line()
    Path(f"{os.environ['MODEL']}.txt").write_text(", ".join(text for text, _ in parts))
