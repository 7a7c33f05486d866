"""The arguments that several subcommands share, their parsing, and shared output."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from bee_gym.factory import EnvFactory
from bee_gym.maths import Array
from bee_gym.options import raise_invalid_value
from bee_gym.output.terminal import choose_number_format, escape_unprintable
lazy from bee_gym.evaluation.loading import load_agent, load_env, parse_value
lazy from bee_gym.evaluation.training import TrainerAdapter, is_trainer, spawn_training_seeds
lazy from bee_gym.execution.progress import ProgressDisplay
lazy from bee_gym.stats import estimate_mean_return

EnvId = Annotated[str, typer.Argument(metavar="ENV", help="An id from `bee-gym list`.")]
AgentName = Annotated[
    str, typer.Option("--agent", help="A name from `bee-gym list`, file.py:Name or a saved model.")
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--env-option", "-e", metavar="NAME=VALUE", help="An option of the environment."),
]
AgentOptions = Annotated[
    list[str] | None,
    typer.Option("--agent-option", "-a", metavar="NAME=VALUE", help="A parameter of the agent."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same episodes.")]
EpisodeCount = Annotated[int, typer.Option(help="How many episodes to play.")]
TrainingSteps = Annotated[
    int | None,
    typer.Option(help="Training steps, for an agent that must be trained.  [default: its own]"),
]
OutputDirectory = Annotated[
    Path, typer.Option(metavar="DIR", help="The directory to write the files in.")
]
WorkerCount = Annotated[
    int, typer.Option(help="How many processes to use; -1 is one for each core.")
]
AgentNames = Annotated[
    list[str] | None,
    typer.Option(
        "--agents",
        "--agent",
        metavar="A,B",
        help="Names, NAME(option=value), file.py:Name, module:Name or saved models.",
    ),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Reuse finished jobs that hold your code or files too.")
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Fail a job that takes longer.")]
ClusterAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to do the jobs.")
]

DEFAULT_OUTPUT_DIRECTORY = Path("bee-gym-results")


def split_comma_lists(texts: list[str]) -> list[str]:
    """Split `texts` such as `A,B(x=1,y=2)` at the commas outside parentheses and brackets."""
    items: list[str] = []
    for token in ",".join(texts).split(","):
        if items and sum(map(items[-1].count, "([")) > sum(map(items[-1].count, ")]")):
            items[-1] += f",{token}"
        else:
            items.append(token)
    return [item.strip() for item in items if item.strip()]


def parse_option_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Parse `assignments` of the form NAME=VALUE. A value is a Python literal, or else a string."""
    options = {}
    for assignment in assignments or ():
        name, separator, text = (token.strip() for token in assignment.partition("="))
        if not (name and separator):
            raise_invalid_value("an option", "of the form NAME=VALUE", assignment)
        if (name := name.replace("-", "_")) in options:
            raise ValueError(f"duplicate option {name!r} in {assignment!r}; pass each option once")
        options[name] = parse_value(text)
    return options


def load_env_argument(env: str, assignments: list[str] | None) -> EnvFactory:
    """Load `env`, an id or `ID(option=value)`, with further options from `assignments`."""
    return load_env(env, parse_option_assignments(assignments))


def prepare_agent(
    name: str,
    assignments: list[str] | None,
    env: EnvFactory,
    seed: int,
    steps: int | None = None,
) -> Any:
    """Load an agent, and train it if it is a trainer.

    Args:
        name: The value of `--agent`.
        assignments: The agent's options, as NAME=VALUE.
        env: The environment to train on.
        seed: The root seed, from which the training seed derives.
        steps: The training budget. By default, the trainer's.

    Returns:
        An agent or a policy that `bee_gym.run` accepts.

    Raises:
        ValueError: If `steps` is given and the agent is not a trainer.
    """
    agent = load_agent(name, parse_option_assignments(assignments))
    if not is_trainer(agent):
        if steps is not None:
            raise ValueError(
                f"--steps {steps} is a training budget, but {name} is not a trainer; omit --steps"
            )
        return agent
    trainer = TrainerAdapter(agent)
    budget = trainer.resolve_budget(env, steps)
    progress_display = ProgressDisplay(enabled=True)
    with progress_display.show_training_bar(f"{name} on {env.name}", budget) as report_progress:
        training_seed = spawn_training_seeds(seed, 1)[0]
        return trainer.train_policy(env, budget, training_seed, report_progress)[0]


def format_mean_return(returns: Array) -> str:
    """Format the mean of `returns`, with its 95% confidence interval if there are at least two."""
    format_spec = choose_number_format([returns.mean()])
    if len(returns) == 1:
        return f"return {returns[0]:{format_spec}}"
    mean, low, high = (f"{value:{format_spec}}" for value in estimate_mean_return(returns[None]))
    return f"mean return {mean}, 95% interval {low} to {high}"


def print_escaped(text: str) -> None:
    """Print `text`, escaping any user-supplied characters that the terminal cannot display."""
    print(escape_unprintable(text, sys.stdout.encoding))
