"""Which parts of a plan make up its rule."""

from onrecord_ledger.log.hashing import digest_of, meaning
from onrecord_schemas.plan import Plan

# A field that is not listed here belongs to the rule, so forgetting one errs on the strict side.
NOT_THE_RULE = frozenset(
    {
        "id",
        "decision",
        "hypothesis",
        "change",
        "reweight",
        "states",
        "exposure",
        "interaction",
        "assumptions",
        "prediction",
        "ladder",
        "mechanism",
        "confounds",
        "prohibited_inferences",
        "dispositions",
        "owner",
        "second_signer",
        "segment_owners",
        "due",
        "expires",
        "expires_on",
        "keep",
    }
)


def rule_hash(plan: Plan, method: int) -> str:
    """Covers what can change a disposition. Which challenger is tried is the candidate, not the rule."""
    rule = {key: value for key, value in meaning(plan).items() if key not in NOT_THE_RULE}
    rule["metrics"] = {name: rule["metrics"][name] for name in plan.judged_metrics}
    for key in plan.challengers:
        rule["arms"][key] = {k: v for k, v in rule["arms"][key].items() if k not in ("name", "identity")}
    # Method 1 is left out, as every default is.
    return digest_of(rule if method == 1 else rule | {"method": method})
