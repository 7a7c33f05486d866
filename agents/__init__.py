"""Hand-written agents, and agents that learn across episodes. Deep baselines are in `.baselines`.

Many agents need facts about their task, such as the range of its rewards. A parameter that is "from
the environment" is left at None, and `run` or `agent.for_env(env)` fills it in. An agent's *trace*
is the internal variables that `run` records at each step. The notation is that of the labs:

| symbol | meaning | symbol | meaning |
|---|---|---|---|
| $s$, $a$, $r$ | state, action and reward | $α$ | learning rate |
| $π(a)$ | probability of an action | $β$ | inverse temperature |
| $Q$, $V$ | action value and state value | $γ$ | discount |
| $h(a)$ | preference for an action | $δ$ | prediction error |
| $N(a)$ | count of an action | $ε$ | probability of a random action |
| $n$ | number of arms | $ρ$ | probability of a hidden switch |
| $I(a)$ | 1 if $a$ was chosen, else 0 | $p$ | belief in the first of two states |
| $f$ | a colour, as one number | $L$ | likelihood of an observation |
| $w$, $φ$ | weights and features | $μ$, $σ$ | mean and standard deviation |
"""

from .bandit.delta_rule import ChoiceKernel, EpsilonGreedy, SoftmaxBee, SoftmaxKernelBee
from .bandit.exploration import BetaThompson, DiscountedThompson, DiscountedUCB, IndexBee
from .bandit.policy_gradient import DirectActor
from .bandit.reversal_filter import ReversalFilter
from .bandit.rules import BiasedBee, WinStayLoseShift
from .context import BayesObserver, LastFlowerObserver, RetuningObserver
from .flight.climber import NectarClimber
from .flight.features import PolynomialFeatures, RadialFeatures
from .flight.forager import ForagingBee
from .flight.td import TDBee
from .heuristics import DeadReckoning, HillClimber, MovingAverage, RecallSketch, RewardCounter
from .homing import KalmanHoming
from .lookup_tables import CueTable, RecallTable
from .maze import Matcher, Planner
from .monte_carlo import MonteCarlo
from .patch import FixedNumber, FixedTime, GivingUpTime, OptimalLeaver
from .random_bee import RandomBee
from .tabular_q import TabularQ
from .tuned import Tuned

__all__ = [
    "BayesObserver",
    "BetaThompson",
    "BiasedBee",
    "ChoiceKernel",
    "CueTable",
    "DeadReckoning",
    "DirectActor",
    "DiscountedThompson",
    "DiscountedUCB",
    "EpsilonGreedy",
    "FixedNumber",
    "FixedTime",
    "ForagingBee",
    "GivingUpTime",
    "HillClimber",
    "IndexBee",
    "KalmanHoming",
    "LastFlowerObserver",
    "Matcher",
    "MonteCarlo",
    "MovingAverage",
    "NectarClimber",
    "OptimalLeaver",
    "Planner",
    "PolynomialFeatures",
    "RadialFeatures",
    "RandomBee",
    "RecallSketch",
    "RecallTable",
    "RetuningObserver",
    "ReversalFilter",
    "RewardCounter",
    "SoftmaxBee",
    "SoftmaxKernelBee",
    "TDBee",
    "TabularQ",
    "Tuned",
    "WinStayLoseShift",
]
