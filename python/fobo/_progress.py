"""The progress bar of a run."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from fobo import _core

# The seconds between updates. A step of a curve may take far less time than an update.
UPDATE_INTERVAL = 0.1


def is_stderr_interactive() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def show_progress_bar(run: _core.Run) -> Iterator[Callable[[], None]]:
    """Shows a bar that follows the run's nearest limit, and yields the function that updates it."""
    from tqdm.auto import tqdm

    def read_progress() -> tuple[float, str]:
        done, total, unit, best = run.get_progress()
        limit = "" if total is None else f"/{total:.7g}"
        best_text = "" if best is None else f", best={best:.6g}"
        return done / total if total else 0, f"{round(done, 1):.7g}{limit} {unit}{best_text}"

    # The bar counts a fraction, because the nearest limit and its unit may change.
    fraction, text = read_progress()
    bar_format = "{l_bar}{bar}| {unit} [{elapsed}<{remaining}]"
    next_update_time = 0.0
    with tqdm(total=1, initial=fraction, unit=text, bar_format=bar_format) as bar:

        def update_bar(*, is_final: bool = False) -> None:
            nonlocal next_update_time
            if is_final or time.monotonic() >= next_update_time:
                next_update_time = time.monotonic() + UPDATE_INTERVAL
                bar.n, bar.unit = read_progress()
                bar.refresh()

        yield update_bar
        update_bar(is_final=True)
