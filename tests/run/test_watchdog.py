"""What counts as a hang. Time is given, not measured."""

import threading

from maskshed.run.watchdog import PATIENCE, Activity, Watchdog, waiting, watched, working


def hangs_after(activity, cpu_share, beats=False):
    """The seconds until it is called a hang, if that is within ten hours."""
    for second in range(1, 36_000):
        if activity.hang_after(1, cpu_share):
            return second
        if beats:
            activity.beat()
    return None


def test_work_that_stands_still_has_hung_and_slow_work_has_not_for_long():
    assert hangs_after(Activity("work", 60, computes=True), cpu_share=0.005) == 60
    assert hangs_after(Activity("work", 60, computes=True), cpu_share=0.05) == PATIENCE * 60


def test_reading_may_take_any_time_as_long_as_it_reads():
    assert hangs_after(Activity("reading", 60), cpu_share=1) == 60
    assert hangs_after(Activity("reading", 60), cpu_share=0, beats=True) is None


def test_the_innermost_activity_is_the_one_that_is_judged():
    causes, hung = [], threading.Event()
    watchdog = Watchdog(0.02, lambda cause: (causes.append(cause), hung.set()))
    with watchdog, waiting("the outer"), watched():
        assert hung.wait(60)
    assert causes == ["reading it hung for 0.02 s"] and watchdog.activity is None


def test_nothing_watches_a_process_that_has_no_watchdog():
    threads = threading.active_count()
    with working("work"), watched():
        assert threading.active_count() == threads
