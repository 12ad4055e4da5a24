"""Any gymnasium task with bounded continuous actions, as flat observations and actions in [−1, 1]."""

from contextlib import closing, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation

from rlvr_entropy.control.plugins import find_modules_in_working_folder
from rlvr_entropy.dsac.config import INSTALL_HINT, DSACConfig
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.progress import say


class UnitActions(gymnasium.ActionWrapper):
    def __init__(self, env: gymnasium.Env, box: Box) -> None:
        super().__init__(env)
        self._box = box
        self.action_space = Box(-1.0, 1.0, (box.low.size,))

    def action(self, action: np.ndarray) -> np.ndarray:
        low, high = self._box.low, self._box.high
        scaled = (high + low) / 2 + (high - low) / 2 * action.reshape(low.shape)
        return np.minimum(np.maximum(scaled, low), high).astype(self._box.dtype)


def make_env(config: DSACConfig, time_limit: int | None = None) -> gymnasium.Env:
    name = config.env_id
    if name in gymnasium.registry and "mujoco" in str(gymnasium.registry[name].entry_point):
        _route_mujoco_warnings()
    if ":" in name:
        find_modules_in_working_folder()
    try:
        env = gymnasium.make(name, time_limit or config.max_episode_steps, **config.env_kwargs)
    except gymnasium.error.DependencyNotInstalled as error:
        advice = f"run {INSTALL_HINT}" if "mujoco" in str(error).lower() else error
        raise InputError(f"{name} needs a package that is not installed: {advice}") from error
    except Exception as error:  # tasks do not check their arguments
        raise _unusable(config, error) from error
    box = env.action_space
    if not isinstance(box, Box) or not np.issubdtype(box.dtype, np.floating) or not box.is_bounded():
        raise InputError(f"{name} has the actions {box}; DSAC needs continuous ones with finite bounds")
    if not env.observation_space.is_np_flattenable:
        raise InputError(f"{name}'s observations have no fixed size: {env.observation_space}")
    if env.spec is None or env.spec.max_episode_steps is None:
        raise InputError(f"{name} has no time limit, so an evaluation might never end; set max_episode_steps")
    if not isinstance(env.observation_space, Box) or len(env.observation_space.shape) != 1:
        env = FlattenObservation(env)
    return UnitActions(env, box)


def try_one_step(config: DSACConfig) -> None:
    """Most tasks first read an argument when they step."""
    with closing(make_env(config)) as env:
        try:
            env.reset(seed=0)
            env.step(np.zeros(env.action_space.shape or (), dtype=np.float32))
        except Exception as error:
            raise _unusable(config, error) from error


def _unusable(config: DSACConfig, error: Exception) -> InputError:
    given = f" with env_kwargs {config.env_kwargs}" if config.env_kwargs else ""
    return InputError(f"cannot use env_id {config.env_id!r}{given}: {type(error).__name__}: {error}")


def _route_mujoco_warnings() -> None:
    """Left alone, MuJoCo repeats a warning for each environment and logs it in the working directory."""
    with suppress(ImportError):  # gymnasium.make reports that
        import mujoco

        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(_say_once)


@lru_cache(maxsize=64)
def _say_once(warning: str) -> None:
    say(f"MuJoCo: {warning}")


def episode_seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


class Step(NamedTuple):
    transition: tuple[np.ndarray, ...]  # the fields of a replay `Batch`, one row per environment
    returns: list[float]  # of the episodes that ended


class Actors:
    """The training environments.

    Each episode has its own seed, so its seed and actions are its whole state. That resumes any task in
    mid-episode with no access to the simulator's insides, and nothing pickled.
    """

    def __init__(self, config: DSACConfig) -> None:
        try_one_step(config)
        self._seed, self.count = config.seed, config.num_envs
        self._envs = SyncVectorEnv(
            [lambda: make_env(config)] * self.count, autoreset_mode=AutoresetMode.DISABLED
        )
        self.observations = gymnasium.spaces.flatdim(self._envs.single_observation_space)
        self.actions = gymnasium.spaces.flatdim(self._envs.single_action_space)
        self._episodes = np.zeros(self.count, dtype=np.int64)
        self._returns = np.zeros(self.count)
        self._taken: list[list[np.ndarray]] = [[] for _ in range(self.count)]
        self.observation: np.ndarray = self._envs.reset(seed=self._seeds())[0]

    def step(self, action: np.ndarray) -> Step:
        after, reward, terminated, truncated, _ = self._envs.step(action)
        if not (np.isfinite(after).all() and np.isfinite(reward).all()):
            raise InputError("the task gave an observation or a reward that is not finite")
        transition = (self.observation, action, reward, after, terminated)
        self.observation = after
        self._returns += reward
        for taken, row in zip(self._taken, action, strict=True):
            taken.append(row)
        ended = terminated | truncated
        returns = self._returns[ended].tolist()
        if returns:
            self._episodes += ended
            self._returns[ended] = 0
            for index in np.flatnonzero(ended):
                self._taken[index] = []
            self.observation = self._envs.reset(seed=self._seeds(), options={"reset_mask": ended})[0]
        return Step(transition, returns)

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self._episodes.tolist(),
            "taken": [torch.from_numpy(np.array(taken, dtype=np.float32)) for taken in self._taken],
            "observation": torch.from_numpy(self.observation.astype(np.float64)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Replay the unfinished episodes. False if the task did not come back to where it was."""
        self._episodes = np.array(state["episodes"])
        self.observation = self._envs.reset(seed=self._seeds())[0]
        for index, env in enumerate(self._envs.envs):
            self._taken[index], self._returns[index] = [], 0
            for action in state["taken"][index].numpy():
                self.observation[index], reward, terminated, truncated, _ = env.step(action)
                self._taken[index].append(action)
                self._returns[index] += float(reward)
                if terminated or truncated:  # only a task that does not repeat ends early
                    self.observation[index] = env.reset(seed=self._seeds()[index])[0]
                    self._taken[index], self._returns[index] = [], 0
                    break
        return np.array_equal(self.observation, state["observation"].numpy())

    def close(self) -> None:
        self._envs.close()

    def _seeds(self) -> list[int | None]:
        return [episode_seed(self._seed, 0, index, int(n)) for index, n in enumerate(self._episodes)]
