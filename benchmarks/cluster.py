"""What Ray costs a task and a step, on two nodes of one core that this starts on loopback."""

import sys
import time
from pathlib import Path

import markovgames as mg
from markovgames.execution.job import Job
from markovgames.execution.run import Run

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from loopback import two_nodes


class Idle(Job):
    def advance(self, sampler, first, last):
        return 0


def main():
    game = mg.Simulator(
        lambda t, s, a, rng: (s, 0), states=1, actions=[2], horizon=1, reward_range=(0, 1)
    )
    with two_nodes(), Run(game, seed=0, workers="ray") as run:
        run.map([Idle(1, 1) for _ in range(200)])
        for name, maps, jobs in (("task", 1, 4000), ("step of two tasks", 500, 2)):
            wall, busy = time.perf_counter(), time.process_time()
            for _ in range(maps):
                run.map([Idle(1, 1) for _ in range(jobs)])
            wall, busy = (
                (now - then) / max(maps, jobs)
                for now, then in ((time.perf_counter(), wall), (time.process_time(), busy))
            )
            print(f"Each {name}: {1e3 * wall:.2f} ms, with {1e3 * busy:.2f} ms of driver CPU")


if __name__ == "__main__":
    main()
