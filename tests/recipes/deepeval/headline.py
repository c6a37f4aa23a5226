import re
from pathlib import Path


def pass_rate(model):
    passed, failed = map(int, re.findall(r"Passed: (\d+) \| Failed: (\d+)", Path(f"{model}.txt").read_text())[-1])
    return passed / (passed + failed)


print([pass_rate("old"), pass_rate("new")])
