"""The asv suite: our own time and peak memory on every job. It needs none of the peers."""

from itertools import islice

from .jobs import JOBS

_INPUTS = 5


def _benchmark(job):
    cases = {" ".join(map(str, case)): case for case in job.tracked or job.cases}

    class Benchmark:
        params = (list(cases),)
        param_names = ("case",)
        # Each sample is set up anew and run once, so that no input is seen twice.
        number, warmup_time, rounds, repeat, timeout = 1, 0, 1, (3, 10, 2.0), 300

        def setup(self, case):
            # Kept, as it may own the inputs' files.
            self.contest = contest = job.contest(*cases[case])
            self.ours = contest.ours
            warm_up, *self.inputs = islice(contest.inputs, _INPUTS + 1)
            self.ours(warm_up)

        def time_five_inputs(self, case):
            for item in self.inputs:
                self.ours(item)

        def peakmem_one_input(self, case):
            self.ours(self.inputs[0])

    Benchmark.__name__ = job.name.title().replace("-", "")
    return Benchmark


globals().update({suite.__name__: suite for suite in map(_benchmark, JOBS.values())})
