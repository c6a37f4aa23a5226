import re
from pathlib import Path


def pass_rate(model):
    counts = {word: int(count) for count, word in re.findall(r"(\d+) (\w+)", Path(f"{model}.txt").read_text())}
    return counts["passed"] / (counts["passed"] + counts["failed"])


print([pass_rate("old"), pass_rate("new")])
