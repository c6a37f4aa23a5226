"""A reviewer who has only the text of a Markdown memo, and follows its steps. It shares no code with the evaluator."""

import math
import re

from markdown_it import MarkdownIt


def tables(memo):
    """Each table as rows of {heading: text}, under its caption."""
    found, caption, rows = {}, "", None
    for token in MarkdownIt("commonmark").enable("table").parse(memo):
        if token.type == "table_open":
            rows = []
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "table_close":
            found[caption], rows = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]], None
        elif token.type == "inline":
            text = "".join(child.content for child in token.children)
            if rows is None:
                caption = text
            else:
                rows[-1].append(text)
    return found


def numbers(text):
    return [float(item.replace(",", "")) for item in re.findall(r"[-+]?(?:inf|\d[\d,]*\.?\d*(?:e[-+]\d+)?)", text)]


def side(bar, judged_by, reading):
    """Whether a reading lies wholly on the "right" or the "wrong" side of a bar, or on neither."""
    if reading["Estimate"] == "undefined":
        return None
    text, observed = reading["Interval"], judged_by != "whole interval"
    if observed or text == "as counted":
        low = high = numbers(reading["Estimate"])[0]
    else:
        ends = numbers(text)
        low = ends[0] if text.startswith(("[", "at least")) else -math.inf
        high = ends[-1] if text.startswith(("[", "at most")) else math.inf
    margins = [
        (low - float(limit), high - float(limit)) if sign == "≥" else (float(limit) - high, float(limit) - low)
        for sign, limit in re.findall(r"([≥≤]) ([-\d.e]+)", bar)
    ]
    if any(best < 0 for _, best in margins):
        return "wrong"
    return "right" if all(worst > 0 or (observed and worst == 0) for worst, _ in margins) else None


def derive(memo, challenger=""):
    """The "Then" of the first step that applies."""
    found = tables(memo)
    bars = {row["Rule"]: row for row in found["Bars"]}
    caption = next((name for name in found if name.startswith("Readings")), "")
    readings = {row["Rule"].removeprefix(f"{challenger}: "): row for row in found.get(caption, ())}
    guardrails = [name for name, row in bars.items() if name != "primary" and "each arm" not in row["Reads"]]

    def lies(name, bar=None):
        if f"{name}: not every case" in memo:
            return None
        if re.search(rf"^- [\d,]+ cases? failing {name}:", memo, re.M):
            return "wrong"
        return side(bar or bars[name]["Bar"], bars[name]["Judged by"], readings[name])

    def applies(when):
        go, _, drop = bars["primary"]["Bar"].partition(", DROP")
        if when.startswith("An implementation check"):
            return "\n- " in memo.partition("## Implementation checks")[2].partition("\n## ")[0]
        if named := re.match("Guardrail (.*) lies", when):
            return any(lies(name) == "wrong" for name in named[1].split(" or "))
        if named := re.match("An arm is over the point at which (.*) aborts", when):
            limit = numbers(bars[named[1]]["If missed"]) or numbers(bars[named[1]]["Bar"])
            return any(numbers(readings[named[1]][arm])[0] > limit[0] for arm in ("Baseline", "Challenger"))
        if "undefined" in when:
            primary = readings["primary"]
            return primary["Estimate"] == "undefined" or numbers(primary["Cases"]) < numbers(when)
        if "right side" in when or "GO side" in when:
            return lies("primary", go) == "right" and all(lies(name) == "right" for name in guardrails)
        if "DROP side" in when:
            return lies("primary", drop) == "right"
        if "between the two" in when:
            return lies("primary", go) == lies("primary", drop) == "wrong"
        if "wrong side" in when:
            return lies("primary") == "wrong"
        assert when.startswith("Otherwise"), when
        return True

    then = next(step["Then"] for step in found["The first step that applies decides"] if applies(step["When"]))
    look = numbers(caption.partition("at look")[2])
    if "before it, carry on" in then:
        return f"Get more evidence on {challenger}" if look[0] < look[1] else then.partition(" at the last look")[0]
    return then
