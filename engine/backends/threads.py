"""Run passes on this machine's cores."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import reduce

from engine.backends.base import Accumulator, Item, Pass
from engine.backends.blas import one_blas_thread
from engine.backends.cores import available_cores
from engine.progress import Progress, silent

REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class ThreadBackend:
    workers: int = field(default_factory=available_cores)
    name = "local"
    shares_memory = True
    on_this_machine = True

    def run(
        self, job: Pass[Item, Accumulator], shards: Sequence[Item], progress: Progress = silent
    ) -> Accumulator:
        waiting = deque(shards)

        def drain() -> Accumulator:
            accumulator = job.start()
            while True:
                try:
                    shard = waiting.popleft()
                except IndexError:
                    return accumulator
                job.add(accumulator, shard)

        progress(job.stage, 0.0)
        n_threads = max(1, min(self.workers, len(shards)))
        with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
            futures = [pool.submit(drain) for _ in range(n_threads)]
            try:
                while True:
                    done, running = wait(futures, REPORT_SECONDS, FIRST_EXCEPTION)
                    results = [future.result() for future in done]
                    if not running:
                        return reduce(job.merge, results)
                    progress(job.stage, max(0, 1 - (len(waiting) + len(running)) / len(shards)))
            finally:
                # After a failure or a cancellation, threads stop at the end of their shard.
                waiting.clear()
