"""A scene, and objects that each depend on it and on at most one other object: a tree-augmented naive Bayes."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.scenes import SCENE_VARIABLE, Bif, BifDefinition, BifNetwork, BifVariable

Array = NDArray[Any]
Evidence = Mapping[str, bool]
"""Whether each object is present. One that is not named is unobserved."""

_OUTCOMES = ["absent", "present"]
NO_PARENT = -1


@dataclass(frozen=True, eq=False)
class Network:
    scenes: Sequence[str]
    prior: Array
    labels: Sequence[str]
    parents: Array
    """For each object, the index of the object that it depends on, or `NO_PARENT`."""
    present: Array
    """P(present), by object, scene, and the parent's presence; equal in the last for an object without a parent."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def log_posteriors(self, seen: Array) -> Array:
        """(rows, scenes), for rows of 1, 0 and NaN. It is exact where no observed object has an unobserved parent."""
        parent = np.where(self.parents == NO_PARENT, 0, seen[:, self.parents])
        total = np.tile(np.log(self.prior), (len(seen), 1))
        for state in (0, 1):
            for value, chance in enumerate((1 - self.present[..., state], self.present[..., state])):
                total += ((seen == value) & (parent == state)) @ np.log(chance)
        return np.asarray(total - np.logaddexp.reduce(total, axis=1, keepdims=True))

    def classify(self, inventories: Sequence[Collection[str]]) -> Array:
        """P(scene) for complete lists of objects, in which what is not named is absent."""
        seen = np.zeros((len(inventories), len(self.labels)), np.float32)
        for row, labels in zip(seen, inventories, strict=True):
            row[[self.index[label] for label in labels if label in self.index]] = 1
        return np.asarray(np.exp(self.log_posteriors(seen)))

    def rates(self, label: str) -> Array:
        """P(present | scene)."""
        without, given = self.present[self.index[label]].T
        parent = self.parents[self.index[label]]
        return np.asarray(
            given if parent == NO_PARENT else without + (given - without) * self.rates(self.labels[parent])
        )

    def to_pgmpy(self, labels: Collection[str]) -> Any:
        """The part that bears on these objects: they and their ancestors. The rest sums out to 1."""
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        needed: set[int] = set()
        for at in (self.index[label] for label in labels):
            while at != NO_PARENT and at not in needed:
                needed.add(at)
                at = int(self.parents[at])
        model = DiscreteBayesianNetwork()
        model.add_node(SCENE_VARIABLE)
        tables = [TabularCPD(SCENE_VARIABLE, len(self.scenes), self.prior[:, None])]
        for number in sorted(needed):
            given = self._given(number)
            model.add_edges_from([(parent, self.labels[number]) for parent in given])
            sizes = [len(self.scenes), 2][: len(given)]
            tables.append(TabularCPD(self.labels[number], 2, self._table(number).T, given, sizes))
        model.add_cpds(*tables)
        return model

    def _given(self, number: int) -> list[str]:
        return [SCENE_VARIABLE] + ([] if self.parents[number] == NO_PARENT else [self.labels[self.parents[number]]])

    def _table(self, number: int) -> Array:
        """A row of P(absent), P(present) for each combination of what is given."""
        present = self.present[number, :, : len(self._given(number))].ravel()
        return np.column_stack([1 - present, present])

    def to_bif(self, name: str) -> Bif:
        def spelt(table: Array) -> str:
            return " ".join(f"{value:.9g}" for value in table.flat)

        variables = [BifVariable(NAME=SCENE_VARIABLE, OUTCOME=list(self.scenes))]
        definitions = [BifDefinition(FOR=SCENE_VARIABLE, TABLE=spelt(self.prior))]
        for number, label in enumerate(self.labels):
            variables.append(BifVariable(NAME=label, OUTCOME=_OUTCOMES))
            definitions.append(BifDefinition(FOR=label, GIVEN=self._given(number), TABLE=spelt(self._table(number))))
        return Bif(NETWORK=BifNetwork(NAME=name, VARIABLE=variables, DEFINITION=definitions))

    @classmethod
    def from_bif(cls, bif: Bif) -> Self:
        outcomes = {variable.NAME: variable.OUTCOME for variable in bif.NETWORK.VARIABLE}
        defined = {definition.FOR: definition for definition in bif.NETWORK.DEFINITION}
        try:
            scenes = outcomes.pop(SCENE_VARIABLE)
            labels = list(outcomes)
            prior = np.array(defined[SCENE_VARIABLE].TABLE.split(), float).reshape(len(scenes))
            parents, present = np.full(len(labels), NO_PARENT), np.zeros((len(labels), len(scenes), 2))
            for number, label in enumerate(labels):
                first, *others = defined[label].GIVEN
                if first != SCENE_VARIABLE or len(others) > 1 or outcomes[label] != _OUTCOMES:
                    raise ValueError(label)
                parents[number] = labels.index(others[0]) if others else NO_PARENT
                table = np.array(defined[label].TABLE.split(), float).reshape(len(scenes), len(others) + 1, 2)
                present[number] = table[..., 1]
        except (KeyError, ValueError) as error:
            raise InputError(
                f"the network {bif.NETWORK.NAME} cannot be used ({error}): it needs the root {SCENE_VARIABLE}, and "
                "objects with the outcomes absent and present, each given the root and at most one other object"
            ) from None
        return cls(scenes, prior, labels, parents, present.clip(1e-9, 1 - 1e-9))


class Inference:
    """Exact answers under partial evidence about `labels`, by pgmpy's variable elimination."""

    def __init__(self, network: Network, labels: Collection[str]) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # pgmpy warns of its own imports
            from pgmpy.inference import VariableElimination

        self._known = {label for label in labels if label in network.index}
        self._engine = VariableElimination(network.to_pgmpy(self._known))

    def _query(self, variables: list[str], evidence: Evidence) -> Array:
        given = {label: int(state) for label, state in evidence.items() if label in self._known - set(variables)}
        answer = self._engine.query(variables, given, show_progress=False)
        return np.asarray(answer.values.transpose([answer.variables.index(name) for name in variables]))

    def scenes(self, evidence: Evidence) -> Array:
        """P(scene)."""
        return self._query([SCENE_VARIABLE], evidence)

    def joint(self, label: str, evidence: Evidence) -> Array:
        """P(scene, the object's presence), given the evidence about the other objects only."""
        return self._query([SCENE_VARIABLE, label], evidence)
