"""The main job on sample data whose target labels are known, so that the result can be checked."""

import shlex
from pathlib import Path

from acclimate.cli.fit import FitJob, run_job
from acclimate.cli.target_job import RESULTS, written_lines
from acclimate.cli.terminal import Findings, table_lines
from acclimate.datasets import demo_shift
from acclimate.io.domains import Roles
from acclimate.io.results import writing_results
from acclimate.report import closing_lines

SOURCE, TARGET = "source.csv", "target.csv"
FILES = RESULTS | {SOURCE: "the labelled rows", TARGET: "the rows to predict; their labels served only for the check"}


def demo_into(folder: Path) -> Findings:
    shift = demo_shift()
    with writing_results(folder, list(FILES)) as results:
        job = FitJob(
            sources=[results.scratch / SOURCE], targets=[results.scratch / TARGET], roles=Roles(label=shift.label)
        )
        shift.source.to_csv(job.sources[0], index=False)
        shift.target.to_csv(job.targets[0], index=False)
        run, _ = run_job(job, job.open(), results.scratch)
    text = run.score_text
    scores = [
        (name, f"{text(estimate.value)} ({text(estimate.low)} to {text(estimate.high)})", text(true or 0))
        for name, estimate, true in (
            ("Unadapted", run.model.unadapted_estimate_, run.unadapted_true_score),
            ("Adapted", run.model.estimate_, run.true_score),
        )
    ]
    same_job = ["acclimate", "fit", str(folder / SOURCE), str(folder / TARGET), "--label", shift.label, "--out", "run"]
    return Findings(
        [
            shift.description,
            *(line for part in closing_lines(run) for line in ("", part)),
            "",
            *table_lines([("Accuracy on the target", "Estimated without labels", "True"), *scores]),
            *written_lines(folder, FILES, results),
            "",
            "The same job, as you would run it on your own files:",
            f"  {shlex.join(same_job)}",
        ]
    )
