"""What the adapters read of a study that they did not create."""

from typing import Any

from fobo._study import Study, list_sources
from fobo._trial import Trial


def load_sources(warm_start: Any) -> list[Study]:
    """Returns a study for each source, which may be given as in `Study`."""
    return [x if isinstance(x, Study) else Study.load(x) for x in list_sources(warm_start)]


def list_scalar_names(study: Study) -> list[str]:
    """Returns the names by which `warm_start` matches parameters."""
    return study._codec.names


def is_full_fidelity(study: Study, trial: Trial) -> bool:
    """Whether the trial is at the last level of the fidelity, or the space has none."""
    return all(
        (x["name"], x["domain"]["choice"][-1]) in trial._source[1]
        for x in study._codec.declarations
        if "fidelity" in x or x.get("fidelity_costs")
    )
