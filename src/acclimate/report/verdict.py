"""The verdict on a run. It is worded here once, for the terminal, the page and the summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from acclimate.auto import wording
from acclimate.auto.findings import TargetResult
from acclimate.auto.phrases import counted, joined, number, percent, quoted
from acclimate.report.run import Run

Trust = Literal["measured", "high", "medium", "low"]

HEADLINES: dict[Trust, str] = {
    "high": "The predictions should hold up",
    "medium": "Use the predictions with care",
    "low": "Check a sample before relying on the predictions",
}
#: Widths of the interval past which trust is medium, and low: in accuracy, and as a multiple of the expected error.
WIDE = {"accuracy": (0.15, 0.30), "mean_absolute_error": (0.5, 1.0)}
#: Likewise for the share of the target that lies outside the source.
OUTSIDE = (0.1, 0.5)
NAMED_DOMAINS = 8


@dataclass(frozen=True)
class Verdict:
    trust: Trust
    headline: str
    shifted: str
    done: str
    expected: str
    advice: str

    @property
    def parts(self) -> dict[str, str]:
        return {
            "What shifted": self.shifted,
            "What was done": self.done,
            "What to expect": self.expected,
            "How far to trust it": self.advice,
        }


def judge(run: Run) -> Verdict:
    findings = _shifted(run), _done(run), " ".join(filter(None, [_expected(run), _unknown(run)]))
    if run.true_score is None:
        trust, advice = _trust(run)
        return Verdict(trust, HEADLINES[trust], *findings, advice)
    score = run.score_text(run.true_score)
    result = (
        f"the predictions are off by {score} on average"
        if run.is_regression
        else f"{score} of the predictions are right"
    )
    return Verdict("measured", f"By the target's own labels, {result}", *findings, _measured(run, run.true_score))


def closing_lines(run: Run) -> list[str]:
    """The verdict as a few plain lines, its headline last."""
    verdict = judge(run)
    domains = {"The sources": _sources(run), "The targets": _targets(run)}
    parts = [*verdict.parts.items()]
    parts[3:3] = [(title, text) for title, text in domains.items() if text]
    return [*(f"{title}: {text}" for title, text in parts), f"Verdict: {verdict.headline}."]


def handover_lines(run: Run) -> list[str]:
    """For a model that has met no target yet."""
    score = run.score_text(run.model.source_score_)
    result = f"is off by {score} on average" if run.is_regression else f"is right for {score}"
    held = (
        "no rows, but the statistics of them that adapt needs" if run.model.handover_ else "nothing that adapt can use"
    )
    sources = _sources(run)
    return [
        *run.all_notes,
        "",
        f"On held-out source rows, the unadapted model {result}. Its file holds {held}.",
        *(["", f"The sources: {sources}"] if sources else []),
    ]


def _sources(run: Run) -> str:
    """Each one's weight, and why the one that counts least for its size does."""
    sources = sorted(run.model.sources_, key=lambda source: -source.weight)
    if not sources:
        return ""
    shares = [f"{quoted(source.name)} {percent(source.weight)}" for source in sources[:NAMED_DOMAINS]]
    sentence = f"Their shares of the weight are {joined([*shares, *_others(sources)])}."
    rows = sum(source.rows for source in sources)
    least = min(sources, key=lambda source: source.weight / source.rows)
    return f"{sentence} {quoted(least.name)}: {least.reason}" if least.weight < 0.5 * least.rows / rows else sentence


def _targets(run: Run) -> str:
    def score(target: TargetResult) -> str:
        text, estimate, true = run.score_text, target.estimate, run.true_scores.get(target.name)
        known = "" if true is None else f"; true {text(true)}"
        return (
            f"{text(estimate.value)} for {quoted(target.name)} ({text(estimate.low)} to {text(estimate.high)}{known})"
        )

    if not (targets := run.model.targets_):
        return ""
    scores = joined([*map(score, targets[:NAMED_DOMAINS]), *_others(targets)])
    return f"Each was adapted to on its own. The expected {'error' if run.is_regression else 'accuracy'} is {scores}."


def _others(domains: Sequence[object]) -> list[str]:
    return [f"{len(domains) - NAMED_DOMAINS} more in the report"] if len(domains) > NAMED_DOMAINS else []


def _shifted(run: Run) -> str:
    diagnosis = run.model.diagnosis_
    sentences = [wording.shift_sentence(diagnosis)]
    if moved := wording.moved_columns(diagnosis):
        sentences.append(f"{wording.column_sentence(moved[0])}.")
        others = [wording.column_name(column) for column in moved[1:3]]
        if len(moved) > 3:
            others.append("other columns")
        if others:
            sentences.append(f"There are also changes in {joined(others)}.")
    if diagnosis.class_shares and diagnosis.class_shares.verdict in ("explains", "partly explains"):
        sentences.append(wording.shares_sentence(diagnosis))
    sentences += [wording.new_class_sentence(diagnosis), wording.drift_sentence(run.drift) if run.drift else ""]
    return " ".join(filter(None, sentences))


def _done(run: Run) -> str:
    model = run.model
    used = [member for member in model.members_ if member.weight > 0]
    adapted = [member for member in used if member.is_adapted]
    if not (adapted or run.learned_labels) or (model.diagnosis_.size == "unknown" and not model.changed_):
        return "Nothing was adapted: the predictions come from the source alone."
    if not adapted:
        action = "No model was adapted."
    elif run.method_name:
        action = f"The model was adapted with {run.method_name}."
    elif len(used) == 1:
        action = f"One adapted model was used: {used[0].name}."
    else:
        share = min(sum(member.weight for member in adapted), 1)
        weight = "all adapted" if len(adapted) == len(used) else f"with {percent(share)} of the weight on those adapted"
        action = f"{counted(len(used), 'model')} were blended, {weight} to the target."
    if run.learned_labels:
        action += f" The labels of {counted(run.learned_labels, 'target row')} were learned from."
    if not model.changed_:
        return f"{action} That changed no prediction."
    if run.is_regression:
        return f"{action} That moved the predictions by {number(model.changed_)} on average."
    return f"{action} That changed {percent(model.changed_)} of the predictions."


def _expected(run: Run) -> str:
    estimate, text = run.model.estimate_, run.score_text
    value, likely = text(estimate.value), f"probably between {text(estimate.low)} and {text(estimate.high)}"
    if run.is_regression:
        sentence = f"Predictions should be off by about {value} on average, {likely}."
    else:
        sentence = f"About {value} of the predictions should be right, {likely}."
    unadapted = text(run.model.unadapted_estimate_.value)
    return sentence if unadapted == value else f"{sentence} Ignoring the shift would give about {unadapted}."


def _unknown(run: Run) -> str:
    if run.unknown:
        return f"That is for rows of a known class; {percent(run.unknown)} of the rows were answered as unknown."
    if run.unknown is not None:
        return "No row was answered as unknown."
    if run.model.diagnosis_.new_class:
        return "That leaves out the new class, whose rows are all wrong. To have them marked, pass --unknown."
    return ""


def _trust(run: Run) -> tuple[Trust, str]:
    estimate, diagnosis = run.model.estimate_, run.model.diagnosis_
    if diagnosis.size == "unknown":
        return "low", "The estimate assumes that the target is like the source, and that could not be checked."
    width = (estimate.high - estimate.low) / (estimate.value or 1 if run.is_regression else 1)
    doubts = {
        "the range is wide": sum(width > limit for limit in WIDE[estimate.metric]),
        f"{percent(diagnosis.outside)} of the target's rows are unlike any in the source": sum(
            diagnosis.outside > limit for limit in OUTSIDE
        ),
        f"the shift is {diagnosis.size}": int(diagnosis.size in ("moderate", "large")),
        "the target seems to hold a new class": bool(diagnosis.new_class) * (1 + (run.unknown is None)),
        "a column may be in other units": int(any(c.change == "units" for c in wording.moved_columns(diagnosis))),
    }
    reasons = joined([reason for reason, level in doubts.items() if level])
    blind = "The estimate cannot see a change in what leads to the outcome"
    if run.learned_labels:
        # Labels see what the shift's size only hints at, so the range alone speaks.
        level: Trust = ("high", "medium", "low")[doubts["the range is wide"]]
        labels = counted(run.learned_labels, "target label")
        outlook = "narrow" if level == "high" else "still wide, and more labels will narrow it"
        return level, f"The estimate draws on {labels}, judged by fits that had not seen them. The range is {outlook}."
    if not reasons:
        return "high", f"The target is close to the source and the range is narrow. {blind}; only labels can."
    trust: Trust = "low" if max(doubts.values()) > 1 else "medium"
    return trust, f"{reasons[0].upper()}{reasons[1:]}. {blind}. To be sure, label 100 random target rows and compare."


def _measured(run: Run, score: float) -> str:
    estimate, text = run.model.estimate_, run.score_text
    place = "within" if estimate.low <= score <= estimate.high else "above" if score > estimate.high else "below"
    labels = "The target's other labels" if run.learned_labels else "The target's labels, which were not learned from,"
    sentence = (
        f"{labels} give a true "
        f"{'average error' if run.is_regression else 'accuracy'} of {text(score)}, {place} the expected range."
    )
    if (unadapted := run.unadapted_true_score) is None:
        return sentence
    if text(unadapted) == text(score):
        return f"{sentence} Ignoring the shift gives about the same."
    helped = (score < unadapted) == run.is_regression
    return f"{sentence} Ignoring the shift gives {text(unadapted)}, so adapting {'helped' if helped else 'did harm'}."
