"""The built-in methods, by the names that `method=` and the command take."""

from typing import Any

from markovgames.errors import GameError
from markovgames.learners.adaptive import Adaptive
from markovgames.learners.auto.method import Auto
from markovgames.learners.custom import Custom, Learner
from markovgames.learners.method import Method
from markovgames.learners.nash_vi.method import NashVI
from markovgames.learners.plugin import PlugIn
from markovgames.learners.qftrl.method import QFTRL
from markovgames.learners.v_learning import VLearning

METHODS: dict[str, Method] = {
    "default": Auto(),
    "qftrl": QFTRL(),
    "qftrl-paper": QFTRL.paper(),
    "qftrl-coupled": QFTRL(coupled=True),
    "plugin": PlugIn(),
    "adaptive": Adaptive(),
    "nashvi": NashVI(),
    "vlearning": VLearning(),
}


OTHER_SPELLINGS = {
    "auto": "default",
    "paper": "qftrl-paper",
    "plug-in": "plugin",
    "q-ftrl": "qftrl",
    "nash-vi": "nashvi",
    "v-learning": "vlearning",
}


def method_of(given: Any) -> Method:
    """The method that `given` stands for: a method, its name, a user's `Learner` or None."""
    if given is None or isinstance(given, str):
        name = (given or "default").lower().replace("_", "-")
        name = OTHER_SPELLINGS.get(name, name)
        if name not in METHODS:
            raise GameError(f"Unknown method {given!r}. The methods are {', '.join(METHODS)}.")
        return METHODS[name]
    if isinstance(given, type) or not isinstance(given, Method | Learner):
        raise GameError(
            "`method` must be an object such as mg.QFTRL(), a name, or an object with a `name` "
            f"and `learn(game, samples, seed)`, not {given!r}."
        )
    return Custom(given) if isinstance(given, Learner) else given


def needs_every_call(learner: Method) -> bool:
    """Whether a method's calls are laid down: by the paper, as whole episodes, or by a user."""
    follows_paper = isinstance(learner, QFTRL) and learner.c_alpha is not None
    return follows_paper or isinstance(learner, NashVI | VLearning | Custom)
