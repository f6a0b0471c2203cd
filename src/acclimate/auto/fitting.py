"""The automatic mode's fit, stage by stage."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from acclimate.auto.baseline import fit_baseline
from acclimate.auto.blending import Roles
from acclimate.auto.deep_member import with_network
from acclimate.auto.doubt import remoteness_step
from acclimate.auto.effort import Effort
from acclimate.auto.evidence import Evidence, gather_evidence
from acclimate.auto.few_labels import with_labels
from acclimate.auto.grid import edges_of
from acclimate.auto.outcome import Description, Outcome, adapt
from acclimate.core.edges import Edges
from acclimate.core.problem import Problem
from acclimate.core.steps import Step
from acclimate.encode.encoders import ArrayEncoder, Encoder, Pick, TableEncoder

#: Sparse rows with no more columns, and cells, than this are treated as dense, which more members can take.
NARROW, NARROW_CELLS = 64, 20_000_000


def describe(problem: Problem, encoder: Encoder, in_other_units: list[str], effort: Effort) -> list[Description]:
    """Each description of the rows with its unadapted model, the best on the source first."""
    descriptions = []
    steps = encoder.representations
    if edges := edges_of(problem, encoder):
        steps = {"pixels": steps[""], "edges": edges}
    for name, step in steps.items():
        row = step(problem.X[:1])
        if sparse.issparse(row) and row.shape[1] <= NARROW and row.shape[1] * len(problem.y) <= NARROW_CELLS:
            step = step.then(Pick(np.arange(row.shape[1]), dense=True))
        roles, baseline = (
            roles_of(step, problem, encoder, in_other_units),
            fit_baseline(problem.without_labels().mapped(step), effort),
        )
        descriptions.append(
            Description(name, step, roles, baseline, remoteness_step(problem, step, roles.flags), effort)
        )
    return sorted(descriptions, key=lambda description: description.source_loss)


def roles_of(description: Step, problem: Problem, encoder: Encoder, in_other_units: list[str]) -> Roles:
    if isinstance(description, Edges):
        return Roles(*np.zeros((2, description(problem.X[:1]).shape[1]), dtype=bool))
    masks = np.zeros((2, encoder.width), dtype=np.float32)
    if isinstance(encoder, TableEncoder):
        masks[0] = np.repeat(
            [each.kind == "category" for each in encoder.columns], [each.width for each in encoder.columns]
        )
        masks[1, [encoder.positions[name] for name in in_other_units]] = 1
    elif isinstance(encoder, ArrayEncoder):
        masks[1, [int(name) for name in in_other_units]] = 1
    picked = description(sparse.csr_array(masks) if sparse.issparse(problem.X) else masks)
    return Roles(*(picked.toarray() if sparse.issparse(picked) else picked) != 0)


def evidence_for(problem: Problem, descriptions: list[Description]) -> list[Evidence]:
    """One a description. Where stand-ins cannot show a shift, that of the columns as given serves."""
    found = {
        each.name: gather_evidence(
            problem.without_labels().mapped(each.step), each.baseline, stand_in=each.baseline.is_stand_in
        )
        for each in descriptions
        if each.can_adapt
    }
    return [
        found.get(each.name) or replace(next(iter(found.values())), shares=None, after_shares=None)
        for each in descriptions
    ]


def fit_target(problem: Problem, descriptions: list[Description], evidences: list[Evidence] | None = None) -> Outcome:
    """The blend for one target."""
    outcome = adapt(problem.without_labels(), descriptions, evidences or evidence_for(problem, descriptions))
    return with_labels(problem, outcome) if len(problem.labelled) else with_network(problem, outcome, descriptions)
