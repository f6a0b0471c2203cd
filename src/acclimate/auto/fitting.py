"""The automatic mode's fit, stage by stage."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.base import clone

from acclimate.auto.baseline import fit_baseline, source_score
from acclimate.auto.blending import Roles
from acclimate.auto.evidence import Evidence, gather_evidence
from acclimate.auto.expectation import expected_of_other
from acclimate.auto.few_labels import with_labels
from acclimate.auto.outcome import Description, Outcome, adapt, judged_rows, unadapted_step
from acclimate.auto.pool import Fitted, as_head_sees
from acclimate.core.problem import Problem
from acclimate.core.progress import announce
from acclimate.core.types import Array
from acclimate.encode.encoders import ArrayEncoder, Encoder, Pick, TableEncoder
from acclimate.estimator import Estimator
from acclimate.shallow.folds import source_folds

TRIED_ROWS = 3000
#: Sparse rows with no more columns, and cells, than this are treated as dense, which more members can take.
NARROW, NARROW_CELLS = 64, 20_000_000


def describe(problem: Problem, encoder: Encoder, in_other_units: list[str]) -> list[Description]:
    """Each description of the rows with its unadapted model, the best on the source first."""
    masks = _column_masks(encoder, in_other_units)
    masks = sparse.csr_array(masks) if sparse.issparse(problem.X) else masks
    descriptions = []
    for name, step in encoder.representations.items():
        width = step(masks).shape[1]
        if sparse.issparse(step(masks)) and width <= NARROW and width * len(problem.y) <= NARROW_CELLS:
            step = step.then(Pick(np.arange(width), dense=True))
        picked = step(masks)
        roles = Roles(*(picked.toarray() if sparse.issparse(picked) else picked) != 0)
        descriptions.append(Description(name, step, roles, fit_baseline(problem.without_labels().mapped(step))))
    return sorted(descriptions, key=lambda description: description.source_loss)


def _column_masks(encoder: Encoder, in_other_units: list[str]) -> Array:
    masks = np.zeros((2, encoder.width), dtype=np.float32)
    if isinstance(encoder, TableEncoder):
        masks[0] = np.repeat(
            [each.kind == "category" for each in encoder.columns], [each.width for each in encoder.columns]
        )
        masks[1, [encoder.positions[name] for name in in_other_units]] = 1
    elif isinstance(encoder, ArrayEncoder):
        masks[1, [int(name) for name in in_other_units]] = 1
    return masks


def evidence_for(problem: Problem, description: Description) -> Evidence:
    return gather_evidence(problem.without_labels().mapped(description.step), description.baseline)


def fit_target(problem: Problem, descriptions: list[Description], first: Evidence | None = None) -> Outcome:
    """The blend for one target. `first` is the evidence for the first description, if it is at hand."""
    evidences = [
        first or evidence_for(problem, descriptions[0]),
        *(evidence_for(problem, each) for each in descriptions[1:]),
    ]
    outcome = adapt(problem.without_labels(), descriptions, evidences)
    return with_labels(problem, outcome) if len(problem.labelled) else outcome


def fit_alone(method: Estimator, problem: Problem, blend: Outcome, note: Callable[[str], None]) -> Outcome:
    """One method in place of the blend, which judges it. It gets the description that the blend trusts most."""
    name, fitted = type(method).__name__, clone(method)
    announce(f"Fitting {name}")
    description = max(blend.parts, key=lambda part: part[1])[0].step
    described = problem.mapped(description)
    solution = fitted.solve(described)
    step = description.then(solution.target)
    for sentence in vars(fitted).get("notes_", []):
        note(sentence)
    sample = described.sampled(TRIED_ROWS, TRIED_ROWS)
    held = source_folds(sample, 4) == 0
    tried = clone(method).solve(sample.with_source_rows(np.flatnonzero(~held)))
    score = source_score(sample.with_source_rows(np.flatnonzero(held)), tried.for_source(sample.X[held]))
    member = Fitted(name, name, step, 1.0, score, "You chose it.", lambda: as_head_sees(method, sample, solution))
    rows = judged_rows(problem)
    estimate = expected_of_other(blend.estimate, blend.step(rows), step(rows))
    unadapted = expected_of_other(
        blend.estimate, blend.step(rows), unadapted_step([part for part, *_ in blend.parts])(rows)
    )
    return Outcome([member], estimate, blend.parts, unadapted_estimate=unadapted)
