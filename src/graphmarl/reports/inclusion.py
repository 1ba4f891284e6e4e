"""Which runs count as seeds. The statuses are stored in runs.csv."""

from graphmarl.reports.curves import get_test_interval
from graphmarl.reports.metric_definitions import RETURN, TEST_METRICS
from graphmarl.tracking.archive import ArchivedRun
from graphmarl.tracking.identity import get_metadata
from graphmarl.tracking.run_directory import get_status

INCLUDED, FAILED, REPEATED_SEED = "counted", "failed", "repeats a seed"
_MAX_UNRECORDED_FRACTION = 0.02


def get_test_steps(run: ArchivedRun) -> list[int]:
    curves = [run.metrics[RETURN.name]] if RETURN.name in run.metrics else list(run.metrics.values())
    return max((curve["steps"] for curve in curves), key=len, default=[])


def get_inclusion_status(run: ArchivedRun, final_step: int) -> str:
    """INCLUDED if `run` got to `final_step` with finite test results, and otherwise the reason why not."""
    test_steps = get_test_steps(run)
    if not _has_reached(run, test_steps, final_step):
        status = get_status(run.record).lower()
        if status == FAILED:
            return FAILED
        return f"{status}, with tests up to step {test_steps[-1]:,}" if test_steps else f"{status}, with no tests"
    last_step = next((step for step in test_steps if step >= final_step), test_steps[-1])
    for metric in TEST_METRICS:
        if (curve := run.metrics.get(metric.name)) and None in curve["values"]:
            first_invalid_step = curve["steps"][curve["values"].index(None)]
            if first_invalid_step <= last_step:
                return FAILED
    return INCLUDED


def _has_reached(run: ArchivedRun, test_steps: list[int], final_step: int) -> bool:
    if not test_steps:
        return False
    if get_metadata(run.record):
        return test_steps[-1] >= final_step
    return (final_step <= test_steps[-1] and final_step < run.config["t_max"]) or _has_pymarl_finished(run, test_steps)


def _has_pymarl_finished(run: ArchivedRun, test_steps: list[int]) -> bool:
    """PyMARL does not test at `t_max`, and usually exits before Sacred can record that it has completed.

    A run that is still RUNNING has finished if no further test was due. In a long run, the last test may also be
    missing, since Sacred saves curves only with its heartbeat.
    """
    t_max, interval, status = run.config["t_max"], get_test_interval(run), run.record["status"]
    remaining_steps = t_max - test_steps[-1]
    if status == "COMPLETED":
        return remaining_steps <= 2 * interval or "test_interval" not in run.config
    if status != "RUNNING" or len(test_steps) < 2:
        return False
    last_gap = test_steps[-1] - test_steps[-2]
    return remaining_steps <= max(interval, last_gap, min(2 * interval, _MAX_UNRECORDED_FRACTION * t_max))
