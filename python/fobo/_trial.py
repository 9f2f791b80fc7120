"""One evaluation, from its proposal to its result."""

import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fobo import _core, _outcome
from fobo._arguments import to_int
from fobo._directory import DirectoryRoot, create_temporary_root
from fobo._numbers import Array
from fobo._outcome import Outcome
from fobo._params import Params
from fobo._space import Space

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class TrialLink:
    """Where a trial's reports go. Pickling any link gives this base, which refuses them."""

    def report(self, trial: "Trial", value: Any, step: int | None) -> None:
        raise self._create_error(trial)

    def should_prune(self, trial: "Trial") -> bool:
        raise self._create_error(trial)

    def __reduce__(self) -> tuple[Any, ...]:
        return TrialLink, ()

    def _create_error(self, trial: "Trial") -> Exception:
        return RuntimeError(
            f"trial {trial.number} was pickled, which disconnects it from its study: use "
            f"fobo.Study.load(store).get_trial({trial.number})"
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """A copy of a trial as it stood when it was read. Changing it does not change the study.

    Attributes:
        number: Its index in the study, from 0.
        params: An array in a box, and otherwise a dict of the active parameters.
        value: The value of the first objective, if the trial is complete. If it was pruned, the
            best value that it reported.
        state: "running", "complete", "pruned" or "failed". A paused trial is "running".
        origin: What chose the point: "start", "global" or "local" for the models, "sobol",
            "random" or "fallback" for exploration, and "given" or "added" for the user.
        feasible: Whether it has a result, lies in the present space and meets every constraint.
        violation: The largest violation of a measured constraint, if it has a result.
        seed: For the objective's own randomness, derived from the study's seed.
        direction: In a directional study, where to measure the slope.
        outcome: All that a complete trial was told, or the best report of a pruned one.
        failure: Why a failed trial failed.
        started_at: When its latest attempt started, in UTC. None for an added result, and in a
            store of format 1.
        duration: The seconds from `started_at` to its result, once it has one.
        step_count: How many steps of its curve are done.
        cost: What it counts against `cost_budget`.
        is_paused: Whether it waits to be resumed or pruned.
        worker_slot: In a run, an index from 0 that no two running trials share, as for a GPU.
    """

    number: int
    params: Params
    value: float | None
    state: Literal["running", "complete", "pruned", "failed"]
    origin: str
    feasible: bool = field(repr=False)
    violation: float | None = field(repr=False)
    seed: int = field(repr=False)
    direction: Params | None = field(repr=False)
    outcome: Outcome | None = field(repr=False)
    failure: str | None = field(repr=False)
    started_at: datetime | None = field(repr=False)
    duration: float | None = field(repr=False)
    step_count: int = field(repr=False)
    cost: float = field(repr=False)
    is_paused: bool = field(repr=False)
    worker_slot: int | None = field(repr=False)
    # The id of its study, and its point, which a change to `params` does not reach.
    _source: "tuple[int, _core.Named]" = field(repr=False)
    _curve: tuple[bytearray, bytearray] | None = field(repr=False)
    _directory: tuple[DirectoryRoot, str | None] = field(repr=False)
    _link: TrialLink = field(repr=False)

    def report(self, value: Any, step: int | None = None) -> None:
        """Adds a step to the learning curve of this running trial. A store has it on return.

        Args:
            value: A number, one for each objective, or an `Outcome`. NaN is never the best.
            step: The steps count from 0 or 1, and may skip. By default it is the last one plus 1.
        """
        if step is not None and not (type(step) is int and 0 <= step < 2**64):
            step = to_int(step, "`step`", minimum=0)
        self._link.report(self, value, step)

    def should_prune(self) -> bool:
        """Whether the trial should stop after its latest report.

        If so, an objective returns, and a loop of your own calls `Study.prune`.
        """
        return self._link.should_prune(self)

    @property
    def curve(self) -> list[tuple[int, float]]:
        """Each reported step with its value of the first objective."""
        if self._curve is None:
            return []
        steps, values = map(np.frombuffer, self._curve)
        return list(zip(steps.astype(np.int64).tolist(), values.tolist(), strict=True))

    @property
    def directory(self) -> Path:
        """A directory for its checkpoints, which is created on first use while the trial runs.

        It is `<store>.trials/<number>`. Without a store it is temporary, and is deleted with the
        study. A trial that is retried or resumed finds it as it left it.
        """
        root, owner = self._directory
        return root.get_directory(self.number, owner)

    @property
    def values(self) -> tuple[float, ...]:
        """The value of each objective, if the trial has a result."""
        if self.outcome is None:
            return ()
        value = self.outcome.value
        return value if isinstance(value, tuple) else (value,)

    @property
    def gradient(self) -> Any:
        """The gradient that it was told, if any."""
        return self.outcome and self.outcome.gradient

    @property
    def constraints(self) -> list[float]:
        """The value of each measured constraint."""
        return [c.value for c in self.outcome.constraints] if self.outcome else []

    @property
    def info(self) -> dict[str, Any]:
        """The info that it was told."""
        return dict(self.outcome.info) if self.outcome else {}


class StudyLink(TrialLink):
    """What a study shares with its trials and its runs."""

    def __init__(self, core: _core.Study, space: Space, objective_count: int) -> None:
        self.core, self.space, self.objective_count = core, space, objective_count
        self.update_directory_root()

    def update_directory_root(self) -> None:
        """Keeps the directories of trials beside the store, if there is one."""
        path = self.core.get_trials_directory()
        self._root = DirectoryRoot(path) if path else create_temporary_root(owner=self)

    def report(self, trial: Trial, value: Any, step: int | None) -> None:
        if type(value) is not float or self.objective_count > 1:
            value = self.encode_report(_outcome.parse_report(value, self.objective_count))
        self.core.report_step(trial.number, step, value)

    def should_prune(self, trial: Trial) -> bool:
        return self.core.should_prune(trial.number)

    def encode_report(self, value: float | Outcome) -> "float | _core.Outcome[Array]":
        """The core's form of a step's value."""
        return self.encode_outcome(value) if isinstance(value, Outcome) else value

    def encode_outcome(self, outcome: Outcome) -> "_core.Outcome[Array]":
        """The core's form of a result."""
        return _outcome.encode(outcome, self.space, self.objective_count)

    def decode_trial(self, trial: "_core.Trial") -> Trial:
        """The user's form of a trial."""
        codec, outcome, start = self.space.codec, trial["outcome"], trial["started_at"]
        params = codec.decode_point(trial["point"])
        return Trial(
            number=trial["number"],
            params=params,
            value=trial["value"],
            state=trial["state"],
            origin=trial["origin"],
            feasible=trial["feasible"],
            violation=trial["violation"],
            seed=trial["seed"],
            direction=codec.decode_derivatives(trial["direction"], params),
            outcome=_outcome.decode(outcome, codec, params) if outcome else None,
            failure=trial["failure"],
            started_at=None if start is None else _EPOCH + timedelta(microseconds=start),
            duration=trial["duration"],
            step_count=trial["step_count"],
            cost=trial["cost"],
            is_paused=trial["is_paused"],
            worker_slot=trial["worker_slot"],
            _source=(self.core.id, trial["point"]),
            _curve=trial["curve"],
            _directory=(self._root, trial["directory_owner"]),
            _link=self,
        )

    def get_number(self, trial: Trial) -> int:
        """The number of a trial, which must be one of this study."""
        study_id, point = trial._source
        # Copies of a study share its id, but may since have diverged.
        if study_id != self.core.id or dict(self.core.get_point(trial.number) or ()) != dict(point):
            raise ValueError(
                f"trial {trial.number} is from another study: to record its result in this one, "
                "use add(trial.params, value)"
            )
        return trial.number

    def emit_warnings(self) -> None:
        """Issues the study's new warnings."""
        for warning in self.core.take_warnings():
            # warnings.warn would hide it from every later study in this process.
            warnings.warn_explicit(warning, RuntimeWarning, "fobo", 0)
