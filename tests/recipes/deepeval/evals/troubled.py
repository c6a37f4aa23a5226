"""A call of evaluate() in which the judge fails once, and one metric is better when lower."""

from deepeval import evaluate
from deepeval.evaluate import DisplayConfig, ErrorConfig
from stub import Closeness, Distance, case

evaluate(
    [case("lab/old", number) for number in range(10)],
    [Closeness(outage=["Double 3"]), Distance()],
    error_config=ErrorConfig(ignore_errors=True),
    display_config=DisplayConfig(results_folder="out", inspect_after_run=False),
)
