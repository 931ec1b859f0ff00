"""What gymnasium 1.x has of gym's environments and wrappers. `test_gym_tables.py` checks it."""

from __future__ import annotations

import re

MUJOCO = (
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"),
    *("InvertedPendulum", "Reacher", "Swimmer", "Walker2d"),
)
# The oldest version that is still there. MuJoCo's v2 and v3 are listed, but raise.
OLDEST = {
    **dict.fromkeys(("CartPole", "MountainCar", "MountainCarContinuous"), 0),
    **dict.fromkeys(("Acrobot", "Pendulum", "FrozenLake", "FrozenLake8x8", "Blackjack", "CliffWalking"), 1),
    **dict.fromkeys(("BipedalWalker", "BipedalWalkerHardcore", "CarRacing"), 3),
    **dict.fromkeys(("LunarLander", "LunarLanderContinuous"), 3),
    **dict.fromkeys(("Taxi", *MUJOCO), 4),
    "Pusher": 5,
}
KNOWN_ID = re.compile(rf"({'|'.join(OLDEST)})-v(\d)")
ATARI_ID = re.compile(
    r"(?:\w+(?:NoFrameskip|Deterministic|-ram\w*)|Pong|Breakout|SpaceInvaders|Seaquest|MsPacman|Qbert"
    r"|BeamRider|Enduro|Boxing|Freeway|Assault|MontezumaRevenge)-v[04]"
)
WRAPPERS = {
    *("AtariPreprocessing", "ClipAction", "FilterObservation", "FlattenObservation", "RescaleAction"),
    *("RecordEpisodeStatistics", "ResizeObservation", "TimeLimit", "TransformReward"),
}
VIDEO = "`wrappers.RecordVideo` makes videos, and `wrappers.RecordEpisodeStatistics` keeps the returns."
# Below `gymnasium.`, each with what to do.
REMOVED = {
    "wrappers.Monitor": VIDEO,
    "wrappers.monitor": VIDEO,
    "wrappers.monitoring": VIDEO,
    "wrappers.FrameStack": "Use `wrappers.FrameStackObservation`, which gives plain arrays.",
    "wrappers.frame_stack": "Use `wrappers.FrameStackObservation`, which gives plain arrays.",
    "wrappers.LazyFrames": "`wrappers.FrameStackObservation` gives plain arrays.",
    "wrappers.GrayScaleObservation": "It is now called `wrappers.GrayscaleObservation`.",
    "wrappers.FlattenDictWrapper": "Use `wrappers.FilterObservation` inside `wrappers.FlattenObservation`.",
    "wrappers.SkipWrapper": "Use `wrappers.MaxAndSkipObservation`, or a wrapper of your own.",
    "GoalEnv": "It has moved to the package gymnasium-robotics.",
    "envs.robotics": "It has moved to the package gymnasium-robotics.",
    "envs.atari": "It has moved to the package ale-py.",
    "envs.toy_text.discrete": "Subclass `Env`, and write `step` and `reset` yourself.",
    "envs.classic_control.rendering": "The environments now draw with pygame.",
    "spaces.prng": "Call `seed` on the space itself.",
    "utils.seeding.hash_seed": "`utils.seeding.np_random` makes a generator from a seed.",
    "utils.seeding.create_seed": "`utils.seeding.np_random` makes a generator from a seed.",
    "logger.info": "Use Python's `logging`.",
    "logger.debug": "Use Python's `logging`.",
    "upload": "The scoreboard has closed.",
}


def successor(name: str) -> str | None:
    """None for an id that still works, or that was never gym's."""
    found = KNOWN_ID.fullmatch(name)
    return f"{found[1]}-v{OLDEST[found[1]]}" if found and int(found[2]) < OLDEST[found[1]] else None
