"""A model for each pair of classes. The pairs share one scaling and one set of mapped rows."""

from collections.abc import Sequence

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.backends import Local
from pylinear.matrix import ENTRY_BYTES
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.reductions.one_vs_one import pairs
from pylinear.settings import Settings
from pylinear.workflow.assembly import blank_model, total_outcome
from pylinear.workflow.classes import Classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.preparation import Features
from pylinear.workflow.sampling import taken_examples
from pylinear.workflow.trainer import Trainer

COPIES_SHARE = 0.2  # of the budget, for the rows of the pairs that are being solved


def fit_pairs(
    data: Dataset, variants: Sequence[Settings], classes: Classes, features: Features
) -> list[Model]:
    labels, X, examples = classes.labels, features.X.whole, data.examples.whole
    plain = [variant._replace(one_vs_one=False) for variant in variants]
    members, n_threads = [], parallel.thread_count()
    if X is not None and examples is not None:
        members = [np.flatnonzero((examples.y == c) & (examples.row_weights > 0)) for c in labels]
    entry_bytes = (plain[0].bits or 32) // 8 if features.mapping else ENTRY_BYTES
    largest = sum(sorted(map(len, members))[-2:]) * entry_bytes * features.n_entries / data.n_rows
    copies = bool(members) and n_threads * largest <= COPIES_SHARE * data.budget

    def fit_pair(pair: tuple[int, int]) -> list[Model]:
        both = Classes(labels[list(pair)], classes.weights[list(pair)])
        if not copies:  # the other rows stay where they are, with a weight of 0
            own = data._replace(examples=data.examples.derive(_only, both.labels))
            return Trainer(own, plain[0], features, both).models(plain)
        assert X is not None and examples is not None
        rows = np.sort(np.concatenate([members[pair[0]], members[pair[1]]]))
        own_rows, own_examples = X.take(rows), Local.of(taken_examples(examples, rows))
        own = data._replace(examples=own_examples, n_rows=len(rows), budget=data.budget / n_threads)
        own_features = features._replace(X=Local.of(own_rows), n_entries=own_rows.n_entries)
        return Trainer(own, plain[0], own_features, both).models(plain)

    solved = (progress.each if copies else progress.in_turn)(fit_pair, pairs(len(labels)))
    return [
        _joined(blank_model(data, variant, labels), models)
        for variant, *models in zip(variants, *solved, strict=True)
    ]


def _only(examples: Examples, labels: Array) -> Examples:
    return examples._replace(weights=examples.row_weights * np.isin(examples.y, labels))


def _joined(blank: Model, models: Sequence[Model]) -> Model:
    return models[0]._replace(
        labels=blank.labels,
        one_vs_one=True,
        weights=np.hstack([model.weights for model in models]),
        bias_weights=np.hstack([model.bias_weights for model in models]),
        offsets=np.hstack([model.offsets for model in models]),
        training=blank.training | total_outcome([model.training for model in models]),
    )
