"""A run's results file, which says how its samples were made and what the tool computed from them."""

import math
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from blake3 import blake3

from onrecord.inputs import jsontext
from onrecord.inputs.facts import LoggedArm, TaskGroup
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_RECORD_BYTES, MAX_ROWS, within
from onrecord_schemas.errors import Refused

# Python writes this in place of an object that JSON cannot hold, and it changes from run to run.
ADDRESS = re.compile(rb" at 0x[0-9a-fA-F]+")
# Without one of these arguments, lm-eval makes up a new name for the model in each run.
NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")


class Count(msgspec.Struct):
    original: int = 0
    effective: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)] = 0


class TaskConfig(msgspec.Struct):
    metric_list: list[dict[str, Any]] | None = None
    filter_list: Any = None
    process_results: Any = None
    doc_to_target: Any = None
    repeats: Any = 1
    generation_kwargs: Any = None
    doc_to_image: Any = None
    doc_to_audio: Any = None

    @property
    def has_media(self) -> bool:
        return bool(self.doc_to_image or self.doc_to_audio)

    def declared(self, metric: str) -> dict[str, Any]:
        return next((entry for entry in self.metric_list or [] if entry.get("metric") == metric), {})


class RunConfig(msgspec.Struct):
    model_args: str | dict[str, Any] | None = None
    model_revision: Any = None
    use_cache: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        if isinstance(self.model_args, str):
            return dict(item.partition("=")[::2] for item in self.model_args.split(","))
        return self.model_args or {}


class Results(msgspec.Struct, dict=True):
    results: dict[str, Any] = {}
    group_subtasks: dict[str, list[str]] = {}
    configs: dict[str, TaskConfig] = {}
    versions: dict[str, Any] = {}
    shots: dict[str, Any] = msgspec.field(name="n-shot", default_factory=dict)
    higher_is_better: dict[str, dict[str, Any] | None] = {}
    counts: dict[str, Count] = msgspec.field(name="n-samples", default_factory=dict)
    config: RunConfig = msgspec.field(default_factory=RunConfig)
    model_name: str | None = None
    date: Annotated[float, msgspec.Meta(ge=0, le=1e11)] | None = None
    system_instruction_sha: str | None = None
    chat_template_sha: str | None = None

    def task(self, name: str) -> TaskConfig:
        return self.configs.get(name) or TaskConfig()

    def figures(self, name: str) -> dict[str, dict[str, float]]:
        """What the tool printed for a task or a group, by filter and then by metric."""
        by_filter: dict[str, dict[str, float]] = {}
        entries = self.results.get(name)
        for key, figure in entries.items() if isinstance(entries, dict) else ():
            metric, comma, filter = key.partition(",")
            if comma and not metric.endswith("_stderr"):
                usable = isinstance(figure, int | float) and abs(figure) < 1e300
                by_filter.setdefault(filter, {}).update({metric: figure} if usable else {})
        return by_filter

    def logged_arms(self, task: str) -> dict[str, LoggedArm]:
        if not (name := self.model_name):
            return {}
        arguments = self.config.arguments
        is_named = self.config.model_args is None or any(key.endswith(NAMING_ARGUMENTS) for key in arguments)
        revision = arguments.get("revision") or self.config.model_revision or "main"
        label = name if revision == "main" else f"{name}@{revision}"
        aliases = [label.rpartition("/")[2], label.replace("/", "__")]
        model, settings, cache = label if is_named else None, self._settings(task), self.config.use_cache
        return {label: LoggedArm(model, aliases, [name], settings=settings, response_cache=cache)}

    def _settings(self, task: str) -> dict[str, str]:
        """Those that move a score though the model is the same. Any that may be long or private is given as a hash."""
        config = self.task(task)
        parts = [config.metric_list, config.filter_list, config.process_results, config.doc_to_target]
        scoring = parts if any(parts) else None
        plain = {"num_fewshot": self.shots.get(task), "task_version": self.versions.get(task)}
        return {key: str(value).removesuffix(".0")[:100] for key, value in plain.items() if value is not None} | {
            "task_scoring": _fingerprint(scoring),
            "task_repeats": str(config.repeats)[:100],
            "gen_kwargs": _fingerprint(config.generation_kwargs),
            "system_instruction": _fingerprint(self.system_instruction_sha),
            # Each model brings its own template, so only its use is a setting.
            "chat_template": "applied" if self.chat_template_sha else "none",
        }

    @cached_property
    def task_groups(self) -> dict[str, TaskGroup]:
        """For each task, the widest group whose figure counts it."""
        members = {name: self._tasks_in(name) for name in self.group_subtasks if name not in self.counts}
        groups: dict[str, TaskGroup] = {}
        for group in sorted(members, key=lambda name: -len(members[name])):
            if not members[group] & groups.keys():
                groups |= next(self._weightings(group, members[group]), {})
        return groups

    def _weightings(self, group: str, tasks: set[str]) -> Iterator[dict[str, TaskGroup]]:
        """The file leaves out `weight_by_size`, so the weighting is known only by its giving the group's figure."""
        for filter, figures in self.figures(group).items():
            own = {task: self.figures(task).get(filter, {}) for task in tasks}
            for metric, figure in figures.items():
                scores = {task: own[task][metric] for task in tasks if metric in own[task]}
                by_size = {task: self.counts[task].effective or 1 for task in scores}
                for sizes in (by_size, dict.fromkeys(scores, 1)) if scores else ():
                    total = sum(sizes.values())
                    if math.isclose(sum(scores[task] * sizes[task] for task in scores) / total, figure, rel_tol=1e-6):
                        yield {task: TaskGroup(group, sizes[task] / total, metric, filter) for task in scores}

    def _tasks_in(self, group: str) -> set[str]:
        members, waiting = set(), [group]
        while waiting:
            if (name := waiting.pop()) not in members:
                members.add(name)
                waiting += self.group_subtasks.get(name, [])
        return members & self.counts.keys()


def _fingerprint(value: object) -> str:
    text = ADDRESS.sub(b"", msgspec.json.encode(value, order="sorted"))
    return f"hash {blake3(text).hexdigest(4)}" if value else "none"


def results_of(folder: Path, stamp: str) -> Results | None:
    for path in (path for ending in ("", ".gz", ".zst") for path in sorted(folder.glob(f"*_{stamp}.json{ending}"))):
        file = File(path)
        within(MAX_RECORD_BYTES, file.size, path.name)
        try:
            return _decoded(b"".join(file.blocks()))
        except ValueError as error:
            raise Refused(f"{path.name} is not an lm-eval results file: {error}") from error
    return None


@lru_cache(maxsize=1)
def _decoded(data: bytes) -> Results:
    """Each of a run's samples files asks for the same results."""
    results: Results = jsontext.decode(data, msgspec.json.Decoder(Results))
    return results
