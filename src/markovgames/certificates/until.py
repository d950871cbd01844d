"""Learn a policy and prove its gap, with as few calls as the two can take together.

An *attempt* pursues a proof for one policy. It is given up if its forecast shows that a better
policy would save more calls than it costs, or that the budget cannot reach the target.
"""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from markovgames.certificates.estimates import with_estimated_gap
from markovgames.certificates.gap import bound_gap
from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.finish import finish
from markovgames.certificates.proof.news import News, too_many_calls
from markovgames.certificates.proof.promises import Promises
from markovgames.certificates.proof.spending import COST_POWER, Pursuit
from markovgames.certificates.proof.subject import Subject
from markovgames.certificates.until_estimated import learn_until_estimated
from markovgames.collection.budgets import COARSEST
from markovgames.errors import BudgetError, TooLargeError
from markovgames.estimation.counts import Counts
from markovgames.execution.run import Run
from markovgames.learners.method import Method, ModelBased, learn_more
from markovgames.model import limits
from markovgames.results.certificate import Certificate
from markovgames.results.solution import Solution

# These numbers affect the cost and its forecasts, and not what is proved. They are judgements,
# which were checked on the tuning games of benchmarks/proofs.py. Gaps are shares of epsilon.

FIRST_GOAL = 0.8
"""The first attempt begins once the policy's gap is likely to be under this."""
GOOD_ENOUGH = 0.1
"""A policy whose gap is under this would gain too little from more learning."""
LEARNING_SHARE = 0.12
"""More learning takes this share of the calls that the proof would take if the gap were 0."""
LEARNING_GROWTH = 1.5, 100
"""It multiplies the calls that have gone to learning by at least 1 plus the first of these, and
by at most the second."""
LEAST_SAVING = 0.1
"""It must promise to save this share of the calls that are left."""
LEAST_PROGRESS = 0.02
"""A forecast is acted on only after this share of it has been spent."""
RISK_SHARES = 0.3, 0.8
"""The share of the remaining risk that an attempt takes, if more learning is likely and if not."""
FIRST_PROOF_RATIO = 4
"""Until it shows otherwise, a proof is taken to cost this many times the first learning."""
PRECISION = 0.01
"""The steps of a discounted game matter until all later ones could add only this gap."""
LAST_SHARE = 0.03
"""The calls for the lower bounds and the values, as a share of the upper bounds'."""
KEPT_SHARE = 0.1
"""The share of a budget that learning leaves for a certificate, however weak that will be."""
PATIENCE = (0.02, 0.2, 0.5), (3, 1.3, 1.3)
"""After each of these shares of a budget, a forecast of so many budgets ends an attempt. Past the
last share none does, since too little would be left for the policy."""


class _Verdict(Enum):
    FINISH = auto()
    LEARN_MORE = auto()
    OUT_OF_REACH = auto()


def learn_until(
    run: Run, method: Method, epsilon: float, cap: int | None, delta: float, earlier: Counts | None
) -> Solution:
    """Go on until a gap of `epsilon` is proved or `cap` calls are spent.

    The attempts' risks add up to at most `delta`, and each has fresh samples.
    """
    stop = limits.MAX_SAMPLES if cap is None else run.calls + cap
    news = News(run, epsilon, stop, cap is not None)
    learning = _Learning(run, method, 1 - delta)
    learning.begin(FIRST_GOAL * epsilon, cap, earlier)
    news.expect("Proving", 0, FIRST_PROOF_RATIO * learning.calls)
    precision = min(PRECISION * epsilon / (Promises(run.game).widest_gap or 1), COARSEST)
    risk_left = delta
    certificate: Certificate | None = None
    while certificate is None and (cap is None or stop - run.calls > 2 * KEPT_SHARE * cap):
        is_good = learning.gap < GOOD_ENOUGH * epsilon
        risk = RISK_SHARES[is_good] * risk_left
        risk_left -= risk
        bounds = Bounds(Subject(run, learning.solution.policy, precision), risk)
        pursuit = Pursuit(bounds, epsilon, learning.gap)
        verdict = _attempt(pursuit, learning, epsilon, stop, news)
        if verdict is _Verdict.FINISH:
            certificate = finish(bounds, min(int(LAST_SHARE * bounds.calls), stop - run.calls))
        elif verdict is _Verdict.LEARN_MORE:
            more = _more_learning(pursuit, learning, stop)
            news.expect("Learning", more, min(pursuit.with_no_gap, more / LEARNING_SHARE))
            learning.go_on(more)
        elif cap is None:
            raise too_many_calls(epsilon, pursuit.forecast)
        else:
            news.give_up(pursuit)
            learning.go_on(stop - run.calls - int(KEPT_SHARE * cap))
            break
    if certificate is None:
        run.announce("Certifying", stop)
        certificate = bound_gap(run, learning.solution.policy, stop - run.calls, risk_left)
    needed = certificate.needed if certificate.upper > epsilon else None
    certificate = replace(certificate, confidence=1 - delta, needed=needed)
    return replace(learning.solution, certificate=certificate, epsilon=epsilon, prove=True)


class _Learning:
    """The best solution so far, and the calls that it took."""

    solution: Solution

    def __init__(self, run: Run, method: Method, confidence: float) -> None:
        self.calls = 0
        self.can_go_on = True
        self._run = run
        self._method = method
        self._confidence = confidence

    @property
    def gap(self) -> float:
        """The estimated gap, or 0 if there is none."""
        assert self.solution.estimated_gap is not None
        return float(np.nan_to_num(self.solution.estimated_gap.value))

    def begin(self, goal: float, cap: int | None, earlier: Counts | None) -> None:
        run = self._run
        before = run.calls
        rest = self._confidence, earlier, FIRST_PROOF_RATIO
        try:
            most = cap and max(int((1 - KEPT_SHARE) * cap), 1)
            self.solution = learn_until_estimated(run, self._method, goal, most, *rest)
        except BudgetError:
            if cap is None or run.calls > before:
                raise
            self.solution = learn_until_estimated(run, self._method, goal, cap, *rest)
        self.calls = run.calls - before + (0 if earlier is None else int(earlier.calls.sum()))

    def go_on(self, calls: int) -> None:
        """Spend up to so many more calls, unless that could not give a better policy."""
        run = self._run
        before = run.calls
        model = self.solution.model if isinstance(self._method, ModelBased) else None
        earlier = None if model is None else model.counts
        if calls > (self.calls if earlier is None else 0):
            try:
                found = learn_more(run, self._method, calls, earlier)
                self.solution = with_estimated_gap(run, found, self._confidence)
            except (BudgetError, TooLargeError):  # A larger run may need too much memory.
                if run.calls > before:
                    raise
        self.calls += run.calls - before
        self.can_go_on = run.calls > before


def _attempt(
    pursuit: Pursuit, learning: _Learning, epsilon: float, stop: int, news: News
) -> _Verdict:
    bounds = pursuit.bounds
    run = bounds.subject.run
    budget = int((stop - run.calls) / (1 + LAST_SHARE))
    bounds.episodes.try_promise(budget // 2)
    while bounds.calls < budget and not pursuit.has_arrived:
        pursuit.advance(budget - bounds.calls)
        if pursuit.has_arrived:
            break
        if _gains_by_learning(pursuit, learning, epsilon, stop):
            return _Verdict.LEARN_MORE
        if pursuit.forecast > budget * np.interp(bounds.calls / budget, *PATIENCE, right=math.inf):
            return _Verdict.OUT_OF_REACH
        news.forecast(pursuit)
    return _Verdict.FINISH


def _more_learning(pursuit: Pursuit, learning: _Learning, stop: int) -> int:
    """The calls that more learning would get."""
    least, most = LEARNING_GROWTH
    spent = max(learning.calls, pursuit.bounds.calls)
    wanted = LEARNING_SHARE * pursuit.with_no_gap
    if pursuit.forecast == math.inf:  # This policy will never do, however little the proof costs.
        wanted = max(wanted, 2 * least * learning.calls)
    left = stop - pursuit.bounds.subject.run.calls
    return int(min(wanted, most * spent, left / 2))


def _gains_by_learning(pursuit: Pursuit, learning: _Learning, epsilon: float, stop: int) -> bool:
    """Whether learning more, and then a new attempt, would take fewer calls than this one."""
    more = _more_learning(pursuit, learning, stop)
    if not learning.can_go_on or more <= LEARNING_GROWTH[0] * learning.calls:
        return False
    if pursuit.gap >= epsilon:
        return True
    gap = max(pursuit.gap / epsilon, 0)
    better_gap = gap * math.sqrt(learning.calls / (learning.calls + more))
    anew = more + pursuit.with_no_gap / (1 - better_gap) ** COST_POWER
    to_go = pursuit.forecast - pursuit.bounds.calls
    is_trusted = pursuit.bounds.calls > LEAST_PROGRESS * pursuit.forecast
    return is_trusted and anew < (1 - LEAST_SAVING) * to_go
