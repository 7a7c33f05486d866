"""Draw five published results beside bee-gym's own, and compare three patch-leaving rules.

Usage: python examples/reproduce.py [FIGURE.png]
"""

import sys
from statistics import NormalDist

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.optimize import minimize

import bee_gym
from bee_agents import (
    BayesObserver,
    BetaThompson,
    DiscountedUCB,
    EpsilonGreedy,
    IndexBee,
    SoftmaxBee,
)
from bee_gym.coding import Mixture
from bee_gym.maths import Array
from bee_gym.tasks import PatchForage
from bee_gym.tasks.patch_forage.rules import RULES, compute_rule_return, find_best_threshold

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
SWITCH_PERIOD = 20

# Fractions of visits to the blue flower, before and after the reversal, read from figure 9.5 of
# Dayan and Abbott's Theoretical Neuroscience.
PUBLISHED_BLUE_FRACTIONS = {
    "five bumblebees (Real 1991)": (0.846, 0.231),
    "one model run (Dayan & Abbott)": (0.779, 0.274),
}

# By (arms, steps): the returns of Thompson sampling, the Gittins index and RL², a trained GRU, in
# Duan et al. 2016 and Mishra et al. 2018, and the number of episodes to simulate.
PUBLISHED_BANDIT_RETURNS = {
    (5, 10): ((5.7, 6.6, 6.7), 20_000),
    (5, 100): ((74.7, 78.3, 78.7), 2000),
    (10, 100): ((76.7, 82.8, 83.5), 1000),
    (50, 100): ((64.5, 85.2, 84.9), 300),
    (50, 500): ((427.2, 463.7, 438.9), 60),
}


def plot_risk_aversion(axes: Axes) -> None:
    """Plot the preference for the constant flower.

    Both colours have a mean reward of 2, but bees prefer the one with no variance.

    Args:
        axes: The target axes.
    """
    for utility, colour in (("saturating", BLUE), ("linear", ORANGE)):
        agent = SoftmaxBee(beta=23 / 8, learning_rate=0.3, initial_values=(0, 0), utility=utility)
        blue_fraction = (bee_gym.run(agent, "RiskyFlowers-v0", episodes=1000).actions == 0).mean(
            axis=0
        )
        axes.plot(blue_fraction, color=colour, linewidth=1, label=f"ours, {utility} utility")
        before, after = blue_fraction.reshape(2, -1).mean(axis=1)
        print(f"{utility} utility: blue on {before:.1%} of visits, then {after:.1%}")
    for (name, fractions), style in zip(PUBLISHED_BLUE_FRACTIONS.items(), ("-", "--"), strict=True):
        axes.hlines(fractions, (0, 600), (600, 1200), "black", style, label=name, zorder=3)
        print(f"{name}: blue on {fractions[0]:.1%} of visits, then {fractions[1]:.1%}")
    axes.set(xlabel="visit (blue is the sure flower until 600)", ylabel="P(blue)", ylim=(0, 1))
    axes.set_title("Risk aversion\nReal 1991: bees prefer the sure flower")


def measure_belief_after_switches(env_id: str) -> Array:
    """Return the mean belief in the true context, indexed [new context, steps since the switch].

    Args:
        env_id: The environment id.
    """
    options = {"period": SWITCH_PERIOD}
    result = bee_gym.run(BayesObserver(), env_id, episodes=4000, env_kwargs=options)
    context, belief = (
        result.infos["context"][:, SWITCH_PERIOD:],
        result.trace["belief"][:, SWITCH_PERIOD:],
    )
    true_context_belief = np.where(context == 0, belief[..., 0], belief[..., 1])
    return np.array(
        [
            true_context_belief[context == new_context].reshape(-1, SWITCH_PERIOD).mean(axis=0)
            for new_context in (0, 1)
        ]
    )


def plot_variance_adaptation(axes: Axes) -> None:
    """Plot the posterior after each type of switch.

    One outlier reveals an increase in variance, but a decrease requires a run of small samples.

    Args:
        axes: The target axes.
    """
    curves = [
        *measure_belief_after_switches("VarianceSwitch-v0"),
        *measure_belief_after_switches("ContextSwitch-v0"),
    ]
    names = "variance rises", "variance falls", "mean rises", "mean falls"
    styles = (BLUE, "-"), (ORANGE, "-"), (GREY, "-"), ("black", ":")
    for belief, name, (colour, line) in zip(curves, names, styles, strict=True):
        axes.plot(
            range(1, SWITCH_PERIOD + 1), belief, color=colour, linestyle=line, label=f"ours, {name}"
        )
        print(
            f"{name}: belief on flowers 1 to 4 is",
            *(f"{probability:.2f}" for probability in belief[:4]),
        )
    axes.set(xlabel="flowers since the switch", ylabel="belief in the true context", ylim=(0, 1))
    axes.set_xticks([1, 5, 10, 15, 20])
    axes.set_title("Variance adaptation\nDeWeese & Zador 1998: a rise is detected sooner")


def plot_histogram_equalisation(axes: Axes) -> None:
    """Plot the response curves that maximise information.

    An optimiser that is not given the CDF converges to it.

    Args:
        axes: The target axes.
    """
    forest, frequencies = NormalDist(1, 1), np.linspace(-2.5, 4.5, 200)
    cdf = np.array([forest.cdf(frequency) for frequency in frequencies])
    axes.plot(frequencies, cdf, "black", linewidth=2.5, label="the colours' CDF (Laughlin)")

    best_detector = bee_gym.Detector.best_for(forest.mean, forest.stdev)
    axes.plot(
        frequencies,
        best_detector.response(frequencies),
        ORANGE,
        linestyle="--",
        label="ours, best logistic",
    )
    entropy = best_detector.entropy(forest.mean, forest.stdev)
    print(
        f"best logistic: slope {best_detector.slope:.4f}, offset {best_detector.offset:.4f}, "
        f"{entropy:.5f} bits"
    )

    colours = Mixture.of(forest.mean, forest.stdev)
    solution = minimize(
        lambda edges: -colours.information(np.sort(edges), "colour"), np.arange(5.0)
    )
    edges = np.sort(solution.x)
    axes.plot(edges, np.arange(1, 6) / 6, "o", color=BLUE, label="ours, best five free edges")
    print(
        f"best free edges: {-solution.fun:.5f} bits, CDF",
        *(f"{forest.cdf(edge):.3f}" for edge in edges),
    )
    axes.set(xlabel="colour (frequency)", ylabel="response", ylim=(0, 1.01))
    axes.set_title("Histogram equalisation\nLaughlin 1981: the best curve is the CDF")


def plot_bandit_returns(axes: Axes) -> None:
    """Plot the returns of Thompson sampling and an index policy beside published ones.

    Thompson sampling explores too many arms for the horizon, and the index policy does not.

    Args:
        axes: The target axes.
    """
    for index, ((arm_count, steps), (published_returns, episodes)) in enumerate(
        PUBLISHED_BANDIT_RETURNS.items()
    ):
        options = {"flowers": arm_count, "max_episode_steps": steps}
        references = bee_gym.references("ManyFlowers-v0", options)
        assert references.upper_bound
        line = f"{arm_count} flowers, {steps} steps:"
        agents = ("Thompson", BetaThompson(), episodes), ("index", IndexBee(), 5 * episodes)
        for (name, agent, episode_count), colour in zip(agents, (ORANGE, BLUE), strict=True):
            result = bee_gym.run(
                agent, "ManyFlowers-v0", episodes=episode_count, env_kwargs=options
            )
            # Regret excludes the reward noise, so it needs fewer episodes than returns do.
            returns = references.all_knowing.value - result.infos["regret"].sum(axis=1)
            line += (
                f" {name} {returns.mean():.2f} +/- {returns.std() / np.sqrt(episode_count):.2f},"
            )
            label = "_" * index + f"ours, {name}"  # A legend omits labels that start with "_".
            axes.plot(index - 0.1, returns.mean() / steps, "o", color=colour, label=label)
        print(line, f"upper bound {references.upper_bound.value:.2f}")
        names, colours = ("Thompson", "Gittins", "RL²"), (ORANGE, BLUE, GREEN)
        for name, value, colour in zip(names, published_returns, colours, strict=True):
            label = "_" * index + f"published {name}"
            axes.plot(index + 0.1, value / steps, "x", color=colour, label=label)
        bound = references.upper_bound.value / steps
        axes.hlines(
            bound, index - 0.3, index + 0.3, "black", label="_" * index + "ours, upper bound"
        )
    axes.set_xticks(
        range(len(PUBLISHED_BANDIT_RETURNS)),
        [f"{arm_count}, {steps}" for arm_count, steps in PUBLISHED_BANDIT_RETURNS],
    )
    axes.set(xlabel="flowers, steps", ylabel="nectar a visit", ylim=(0.5, 1))
    axes.set_title("The meta-RL bandits\nDuan et al. 2016: Gittins beats Thompson")


def plot_ten_armed_testbed(axes: Axes) -> None:
    """Plot the fraction of optimal actions on the ten-armed testbed.

    The greedy agent converges prematurely, and uncertainty-directed exploration does best.

    Args:
        axes: The target axes.
    """
    agents = {
        "greedy": (EpsilonGreedy(0, learning_rate=None), GREY),
        "epsilon 0.01": (EpsilonGreedy(0.01, learning_rate=None), GREEN),
        "epsilon 0.1": (EpsilonGreedy(0.1, learning_rate=None), ORANGE),
        "UCB": (DiscountedUCB(discount=1, exploration=2, nectar_range=(0, 1)), BLUE),
    }
    for name, (agent, colour) in agents.items():
        result = bee_gym.run(agent, "GaussianFlowers-v0", episodes=2000)
        optimal_fraction = (result.actions == result.infos["best"]).mean(axis=0)
        axes.plot(optimal_fraction, color=colour, linewidth=1, label=f"ours, {name}")
        reward, final_optimal_fraction = result.rewards.mean(), optimal_fraction[-100:].mean()
        print(
            f"{name}: mean reward {reward:.2f}, "
            f"best flower on {final_optimal_fraction:.1%} of the last 100"
        )
    axes.set(xlabel="visit", ylabel="P(best flower)", ylim=(0, 1))
    axes.set_title("The ten-armed testbed\nSutton & Barto: exploring beats greed")


def plot_leaving_rules(axes: Axes) -> None:
    """Plot the exact return of each patch-leaving rule at its best threshold.

    Each distribution of drops has a different best rule.

    Args:
        axes: The target axes.
    """
    distributions, steps = ("equal", "poisson", "geometric"), 200
    for index, distribution in enumerate(distributions):
        task, line = PatchForage(distribution=distribution), f"{distribution} patches:"
        for offset, rule, colour in zip(
            (-0.27, 0, 0.27), RULES, (BLUE, ORANGE, GREEN), strict=True
        ):
            threshold = find_best_threshold(task, rule, steps)
            expected_return = compute_rule_return(task, rule, threshold, steps)
            label = "_" * index + f"ours, {rule}"
            bars = axes.bar(index + offset, expected_return, 0.25, color=colour, label=label)
            axes.bar_label(bars, [str(threshold)], label_type="center", color="white")
            line += f" {rule}({threshold}) {expected_return:.3f},"
        options = {"distribution": distribution, "max_episode_steps": steps}
        optimum = bee_gym.references("PatchForage-v0", options).observer.value
        axes.hlines(
            optimum, index - 0.42, index + 0.42, "black", label="_" * index + "ours, optimum"
        )
        print(line, f"optimum {optimum:.3f}")
    axes.set_xticks(range(len(distributions)), distributions)
    axes.set(xlabel="drops in a patch (bars show the best threshold)", ylabel="drops an episode")
    axes.set_title("Leaving a patch\nEach distribution has a different best rule")


def main(path: str = "published-results.png") -> None:
    """Plot and print the six results.

    Args:
        path: The output image file.
    """
    figure, panels = plt.subplot_mosaic("ABC;DEF", figsize=(14, 10), layout="constrained")
    plots = (
        plot_risk_aversion,
        plot_variance_adaptation,
        plot_histogram_equalisation,
        plot_bandit_returns,
        plot_ten_armed_testbed,
        plot_leaving_rules,
    )
    for plot, axes in zip(plots, panels.values(), strict=True):
        plot(axes)
        axes.title.set_fontsize(11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(
            loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False, fontsize=8.5
        )
    figure.savefig(path, dpi=100)
    plt.close(figure)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
