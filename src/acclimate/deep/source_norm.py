"""Normalising a target whose classes differ from the source's."""

from acclimate.core.backend import torch
from acclimate.deep.processes import norm_layers
from acclimate.deep.run import Batch


def normalise_by_source(batch: Batch) -> None:
    """Without `domain_norm`, work out the batch's features with the source's statistics for both domains.

    With pooled statistics a network learns to shrink the target's rows, since that enlarges the source's margins.
    They stay pooled under an encoder that is being tuned, whose outputs drift faster than running statistics follow.
    """
    run = batch.run
    if run.source_body is not run.body or hasattr(run.inputs, "backbone"):
        return
    source = run.through(run.body, batch.rows.source)
    layers = [layer for layer in norm_layers(run.body) if layer.training]
    for layer in layers:
        layer.training = False
    try:
        batch.all_features = torch.cat([source, run.through(run.body, batch.rows.target)])
    finally:
        for layer in layers:
            layer.training = True
