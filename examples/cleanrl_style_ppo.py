"""A recurrent PPO in one file, in the style of CleanRL, that enters itself in the benchmark.

Training uses only Gymnasium and PyTorch, and the last lines pass the policy to `score_policy`.
Run it once for each rung and seed, on any machines, and then merge the results:

    python examples/cleanrl_style_ppo.py --env-id BeeMemory1-v0 --seed 1 --out runs
    bee-gym benchmark --merge runs

It handles discrete actions, which every ladder except `navigation` has.
"""

import argparse
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from bee_gym.benchmarking import score_policy

NUM_ENVS, NUM_STEPS, HIDDEN_SIZE = 64, 32, 64
UPDATE_EPOCHS, NUM_MINIBATCHES = 4, 2
LEARNING_RATE, GAMMA, GAE_LAMBDA = 3e-3, 0.99, 0.95
CLIP_RANGE, VALUE_WEIGHT, ENTROPY_WEIGHT, MAX_GRAD_NORM = 0.2, 0.5, 0.01, 0.5


class ActorCritic(nn.Module):
    """An encoder, a GRU, and heads for the logits and the value.

    Args:
        observation_space: A `Box` of vectors, or a `Discrete`.
        action_count: The number of actions.
    """

    def __init__(self, observation_space: gym.Space, action_count: int) -> None:
        super().__init__()
        is_discrete = isinstance(observation_space, gym.spaces.Discrete)
        layer_class = nn.Embedding if is_discrete else nn.Linear
        self.encoder = layer_class(gym.spaces.flatdim(observation_space), HIDDEN_SIZE)
        self.cell = nn.GRUCell(HIDDEN_SIZE, HIDDEN_SIZE)
        self.actor, self.critic = nn.Linear(HIDDEN_SIZE, action_count), nn.Linear(HIDDEN_SIZE, 1)

    def forward(self, obs: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, the values and the final state.

        Args:
            obs: The observations, indexed [step, sub-environment].
            state: The GRU's state before the first step.
            starts: Whether each observation is the first of an episode.
        """
        outputs = []
        for inputs, is_start in zip(self.encoder(obs).tanh(), starts, strict=True):
            state = self.cell(inputs, state * ~is_start[:, None])
            outputs.append(state)
        features = torch.stack(outputs)
        return self.actor(features), self.critic(features).squeeze(-1), state


@dataclass
class GreedyPolicy:
    """The trained network behind Stable-Baselines3's `predict`, which `score_policy` calls.

    Attributes:
        network: The trained network.
    """

    network: ActorCritic

    @torch.no_grad()
    def predict(
        self, observation: np.ndarray, state: Tensor | None, episode_start: np.ndarray, **_: object
    ) -> tuple[np.ndarray, Tensor]:
        """Return the most probable actions, and the next state.

        Args:
            observation: A batch of observations.
            state: The state from the previous call, or None at first.
            episode_start: Whether each observation is the first of an episode.
            **_: Stable-Baselines3's other arguments, which are ignored.
        """
        state = torch.zeros(len(observation), HIDDEN_SIZE) if state is None else state
        obs, starts = torch.tensor(observation)[None], torch.tensor(episode_start)[None]
        logits, _values, state = self.network(obs, state, starts)
        return logits[0].argmax(-1).numpy(), state


def train_network(env_id: str, total_steps: int, seed: int) -> tuple[ActorCritic, int]:
    """Train with PPO, and return the network and the number of steps that it took.

    Args:
        env_id: The rung's id.
        total_steps: The budget of environment steps.
        seed: The seed of the environments, the weights and the actions.
    """
    torch.manual_seed(seed)
    envs = gym.make_vec(env_id, NUM_ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    if not isinstance(envs.single_action_space, gym.spaces.Discrete):
        raise ValueError(f"{env_id} must have Discrete actions, got {envs.single_action_space}")
    network = ActorCritic(envs.single_observation_space, int(envs.single_action_space.n))
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, eps=1e-5)
    next_obs = torch.tensor(envs.reset(seed=seed)[0])
    next_start, state = torch.ones(NUM_ENVS, dtype=torch.bool), torch.zeros(NUM_ENVS, HIDDEN_SIZE)
    iteration_count = total_steps // (NUM_ENVS * NUM_STEPS)

    for iteration in range(iteration_count):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / iteration_count)

        # Collect a rollout.
        initial_state, transitions = state, []
        with torch.no_grad():
            for _ in range(NUM_STEPS):
                logits, value, state = network(next_obs[None], state, next_start[None])
                distribution = Categorical(logits=logits[0])
                action = distribution.sample()
                observation, reward, terminated, truncated, _ = envs.step(action.numpy())
                log_prob, reward = distribution.log_prob(action), torch.tensor(reward).float()
                transitions.append((next_obs, next_start, action, log_prob, value[0], reward))
                next_obs, next_start = (
                    torch.tensor(observation),
                    torch.tensor(terminated | truncated),
                )
            next_value = network(next_obs[None], state, next_start[None])[1][0]
        columns = zip(*transitions, strict=True)
        obs, starts, actions, log_probs, values, rewards = map(torch.stack, columns)

        # Generalized advantage estimation. A truncation counts as the end of the returns.
        advantages, advantage, is_last = torch.zeros_like(rewards), 0.0, next_start
        for step in reversed(range(NUM_STEPS)):
            discount = GAMMA * ~is_last
            td_error = rewards[step] + discount * next_value - values[step]
            advantages[step] = advantage = td_error + discount * GAE_LAMBDA * advantage
            next_value, is_last = values[step], starts[step]
        returns = advantages + values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # Each minibatch holds whole sequences, which the GRU replays from their initial states.
        for _ in range(UPDATE_EPOCHS):
            for batch in torch.randperm(NUM_ENVS).chunk(NUM_MINIBATCHES):
                logits, value, _ = network(obs[:, batch], initial_state[batch], starts[:, batch])
                distribution, weights = Categorical(logits=logits), advantages[:, batch]
                ratio = (distribution.log_prob(actions[:, batch]) - log_probs[:, batch]).exp()
                clipped_ratio = ratio.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
                loss = (
                    -torch.minimum(ratio * weights, clipped_ratio * weights)
                    + VALUE_WEIGHT * (value - returns[:, batch]) ** 2
                    - ENTROPY_WEIGHT * distribution.entropy()
                )
                optimizer.zero_grad()
                loss.mean().backward()
                nn.utils.clip_grad_norm_(network.parameters(), MAX_GRAD_NORM)
                optimizer.step()

    envs.close()
    return network, iteration_count * NUM_ENVS * NUM_STEPS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env-id", default="BeeMemory1-v0")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="use the quick protocol")
    parser.add_argument("--steps", type=int, help="train for fewer steps than the protocol allows")
    parser.add_argument("--out", default="runs")
    args = parser.parse_args()

    torch.set_num_threads(1)  # The network is too small to gain from more.
    budget = args.steps or (200_000 if args.quick else 1_000_000)
    trained_network, step_count = train_network(args.env_id, budget, args.seed)
    score = score_policy(
        GreedyPolicy(trained_network),
        args.env_id,
        label="my-ppo",
        training_seed=args.seed,
        steps=step_count,
        quick=args.quick,
        out=args.out,
    )
    print(f"{args.env_id}, seed {args.seed}, {step_count:,} steps: score {score:.3f}")
