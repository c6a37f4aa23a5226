"""A Harbor job: its result.json, and the result.json in each trial's folder. An arm is one agent with one model."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_ROWS, at_most
from onrecord.inputs.records import Record, from_log, to_array
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

RESULT = "result.json"
USAGE = ("n_input_tokens", "n_output_tokens", "cost_usd")
# For versions that do not write `reward_valid`: the exceptions after which a reward is still the agent's own doing.
AGENT_FAULTS = ("AgentTimeoutError", "ContextLengthExceededError", "OutputLengthExceededError")
PROVIDER_FAULT = re.compile(r"Api|API|RateLimit|NonZeroAgentExitCode")
UNMEASURED = "the trial is absent, or its sandbox, provider or verifier broke down"


class _Model(msgspec.Struct):
    name: str
    provider: str | None = None


class _Agent(msgspec.Struct):
    name: str
    model_info: _Model | None = None


class _Verdict(msgspec.Struct):
    rewards: dict[str, float | None] | None = None


class _Exception(msgspec.Struct):
    exception_type: str


class _Timing(msgspec.Struct):
    started_at: datetime | None = None


class _Usage(msgspec.Struct):
    n_input_tokens: float | None = None
    n_output_tokens: float | None = None
    cost_usd: float | None = None


class _Step(msgspec.Struct):
    agent_result: _Usage | None = None


class _Trial(msgspec.Struct):
    task_name: str
    agent_info: _Agent
    source: str | None = None
    task_checksum: str | None = None
    agent_result: _Usage | None = None
    step_results: list[_Step] | None = None
    verifier_result: _Verdict | None = None
    exception_info: _Exception | None = None
    reward_valid: bool | None = None
    started_at: datetime | None = None
    agent_execution: _Timing | None = None

    def rewards(self) -> dict[str, float | None]:
        """Empty where the trial measured nothing."""
        sound = not self.exception_info or self.exception_info.exception_type in AGENT_FAULTS
        valid = sound if self.reward_valid is None else self.reward_valid
        return self.verifier_result.rewards or {} if valid and self.verifier_result else {}

    def usage(self, name: str) -> float | None:
        parts = [self.agent_result] if self.agent_result else [step.agent_result for step in self.step_results or ()]
        known = [amount for part in parts if (amount := getattr(part, name, None)) is not None]
        return sum(known) if known else None


class _Evaluation(msgspec.Struct):
    metrics: list[dict[str, Any]] = []


class _Stats(msgspec.Struct):
    evals: dict[str, _Evaluation] = {}


class _Job(msgspec.Struct):
    n_total_trials: int
    stats: _Stats


class _Config(msgspec.Struct):
    n_attempts: int = 1


class _Arm(NamedTuple):
    agent: str
    model: str
    provider: str

    @property
    def full_model(self) -> str:
        return f"{self.provider}/{self.model}" if self.provider else self.model

    def names(self) -> list[str]:
        """What the arm can be called, the plainest first."""
        return [self.full_model or self.agent, self.agent, f"{self.agent} / {self.full_model}".strip(" /")]


def recognise(file: File) -> Confidence:
    ours = file.opening.startswith("{") and jsontext.has_keys(file, "n_total_trials", "stats")
    marked = ours and any(jsontext.has_keys(file, key) for key in ("evals", "trial_results", "started_at"))
    return Confidence.HARNESS if marked else Confidence.NONE


def logs(path: Path) -> list[Path]:
    return [path / RESULT] if path.is_dir() and (path / RESULT).is_file() and recognise(File(path / RESULT)) else []


def read(file: File, wanted: WantedColumns) -> Sheet:
    run = _Run()
    sheet = from_log("harbor", run.records(file), wanted, ["task_checksum"])
    job = jsontext.typed(run.summary, _Job, "it")
    if not run.trials:
        raise Refused("it is Harbor's summary of a job, without the trials; give the job's folder")
    if run.trials > job.n_total_trials:
        raise Refused(
            f"the job counts {job.n_total_trials:,} trials and has {run.trials:,}; remove any that are not its own"
        )
    if run.trials < job.n_total_trials:
        sheet.unvouched = f"it holds {run.trials:,} of the job's {job.n_total_trials:,} trials"
    labels = _labels(list(dict.fromkeys(run.arms)))
    sheet.add({ARM: to_array([labels[arm] for arm in run.arms])})
    sheet.logged_arms = {
        label: LoggedArm(arm.full_model or None, [*arm.names(), arm.model], [arm.model], settings={"agent": arm.agent})
        for arm, label in labels.items()
    }
    sheet.facts = dict.fromkeys(USAGE, ColumnFacts(False, blank_because=UNMEASURED)) | {
        name: ColumnFacts(True, repeats="mean", headlines=_headlines(job, run, labels, name), blank_because=UNMEASURED)
        for name in run.reward_names
    }
    sheet.score_columns = ["reward"] if "reward" in run.reward_names else list(run.reward_names)
    sheet.question_columns = ["task_checksum"]
    sheet.created = min((time.astimezone() for time in run.starts if time), default=None)
    return sheet


class _Run:
    def __init__(self) -> None:
        self.trials = 0
        self.summary: dict[str, Any] = {}
        self.arms: list[_Arm] = []
        self.starts: list[datetime | None] = []
        self.reward_names: dict[str, None] = {}
        self.datasets: dict[str, str] = {}
        self._attempts: Counter[tuple[_Arm, str]] = Counter()

    def records(self, file: File) -> Iterator[Record]:
        with jsontext.document(file) as cursor:
            for trials in cursor.stream("trial_results", self.summary):
                for fields in trials.items():
                    yield self._record(jsontext.typed(fields, _Trial, f"trial {self.trials + 1}"))
            cursor.finish()
        # A summary that was renamed may lie beside another job's trials.
        if not self.trials and file.path and file.name.startswith(RESULT):
            for path in sorted(file.path.parent.glob(f"*/{RESULT}")):
                with jsontext.companion(path) as trial:
                    yield self._record(jsontext.whole(trial, _Trial))
        if self.trials != self.summary.get("n_total_trials"):
            yield from self._absent(jsontext.beside(file, "config.json", _Config) or self._likely_config())

    def _likely_config(self) -> _Config:
        """Harbor makes one attempt at every task before the next, so a job may stop with each task seen equally."""
        total, each = self.summary.get("n_total_trials"), len(set(self.arms)) * len(self.datasets)
        return _Config(total // each) if isinstance(total, int) and each and total % each == 0 else _Config()

    def _absent(self, config: _Config) -> Iterator[Record]:
        """The attempts that an unfinished job still owes at the tasks that it has begun."""
        arms, attempts = dict.fromkeys(self.arms), max([config.n_attempts, *self._attempts.values()])
        at_most(MAX_ROWS, len(arms) * len(self.datasets) * attempts, "rows")
        for arm in arms:
            for task in self.datasets:
                yield from (self._row(arm, task, failed=True) for _ in range(attempts - self._attempts[arm, task]))

    def _row(self, arm: _Arm, task: str, *, failed: bool) -> dict[str, Any]:
        self.arms.append(arm)
        self._attempts[arm, task] += 1
        own = {ID: task, REPEAT: self._attempts[arm, task], FAILED: failed}
        return own | {"task_name": task, "dataset": self.datasets[task], "error": failed}

    def _record(self, trial: _Trial) -> Record:
        self.trials += 1
        dataset, model = trial.source or "adhoc", trial.agent_info.model_info or _Model("")
        if self.datasets.setdefault(trial.task_name, dataset) != dataset:
            raise Refused(f"two datasets have a task {trial.task_name[:120]!r}; run each as a job of its own")
        # A trial that was graded again is as old as the agent's work in it.
        self.starts += [trial.started_at, trial.agent_execution.started_at if trial.agent_execution else None]
        rewards = trial.rewards()
        self.reward_names |= dict.fromkeys(rewards)
        row = self._row(
            _Arm(trial.agent_info.name, model.name, model.provider or ""), trial.task_name, failed=not rewards
        )
        exception = trial.exception_info.exception_type if trial.exception_info else None
        row[SCORABLE] = exception in AGENT_FAULTS or bool(PROVIDER_FAULT.search(exception or ""))
        usage = {name: trial.usage(name) if rewards else None for name in USAGE}
        return {"reward": None, **usage, **rewards, **row, "exception": exception, "task_checksum": trial.task_checksum}


def _labels(arms: list[_Arm]) -> dict[_Arm, str]:
    """The plainest kind of name that tells all the arms apart."""
    kinds = list(zip(*(arm.names() for arm in arms), strict=True))
    return dict(zip(arms, next((names for names in kinds if len(set(names)) == len(arms)), kinds[-1]), strict=True))


def _headlines(job: _Job, run: _Run, labels: dict[_Arm, str], reward: str) -> dict[str | None, float]:
    """Harbor gives a figure for each dataset and none over several. A lone reward's figure is called `mean`."""
    dataset, *others = set(run.datasets.values())
    name = "mean" if len(run.reward_names) == 1 else reward
    found: dict[str | None, float] = {}
    for arm, label in labels.items():
        own = job.stats.evals.get("__".join(filter(None, [arm.agent, arm.model, dataset])), _Evaluation())
        figures = [metric[name] for metric in own.metrics if isinstance(metric.get(name), int | float)]
        if len(figures) == 1 and not others:
            found[label] = figures[0]
    return found
