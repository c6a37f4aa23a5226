"""What is computed: statistics, the evaluator and the worker that records its verdicts."""
