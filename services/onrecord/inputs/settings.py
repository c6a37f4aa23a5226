"""Arms whose logs show that they were run differently are compared only if the plan says so."""

from collections.abc import Mapping, Sequence

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.facts import LoggedArm
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan

# What one arm's logs record, for each task.
ByTask = Mapping[str | None, LoggedArm]


def differences(old: ByTask, new: ByTask) -> dict[str, tuple[str, str]]:
    """Each setting that both arms report, with its two values in a task where they differ."""
    return {
        key: (value, new[task].settings[key])
        for task in old
        for key, value in old[task].settings.items()
        if task in new and new[task].settings.get(key, value) != value
    }


def check_same_settings(plan: Plan, parts: Sequence[ArmPart]) -> None:
    logged = {key: {part.sheet.task: part.logged for part in parts if part.arm == key} for key in plan.arms}
    for key, own in logged.items():
        _check_stated_numbers(plan, key, own)
        if key == BASELINE:
            continue
        _check_own_cache(key, logged[BASELINE], own)
        for setting, (old, new) in differences(logged[BASELINE], own).items():
            is_named_after_it = new in plan.arms[key].name.split(" / ")
            if not (is_meant(plan, key, setting) or is_named_after_it):
                raise Refused(
                    f"the logs show that {setting} is {old!r} in the baseline and {new!r} in the {key}; run both "
                    f'alike, or if that is the change under test, add change = ["{setting}"] to the plan'
                )


def is_meant(plan: Plan, key: str, setting: str) -> bool:
    old, new = plan.arms[BASELINE], plan.arms[key]
    is_named = setting in (plan.change or ()) or setting in (*old.per_run, *new.per_run)
    return is_named or old.identity.get(setting) != new.identity.get(setting)


def _check_stated_numbers(plan: Plan, key: str, logged: ByTask) -> None:
    """Only a number can be checked: a plan may describe a prompt or a template in any words."""
    for setting, stated in plan.arms[key].identity.items():
        found = {arm.settings.get(setting, stated) for arm in logged.values()}
        if found and stated not in found and all(value.isdecimal() for value in (stated, *found)):
            raise Refused(f"arms.{key}.identity.{setting} is {stated}, but its log says {min(found)}")


def _check_own_cache(key: str, old: ByTask, new: ByTask) -> None:
    for task in old.keys() & new.keys():
        # The cache is keyed by the request, so one model's answers to other prompts cannot be mixed up.
        is_one_model = old[task].model is not None and old[task].model == new[task].model
        if (cache := old[task].response_cache) and cache == new[task].response_cache and not is_one_model:
            raise Refused(
                f"the baseline and the {key} used the same cache of responses, so one may hold the other's answers; "
                "run each with a cache of its own, or with none"
            )
