"""The methods of a worker that runs an environment with Gymnasium's interface."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from types import ModuleType

from .errors import InputError, blaming, show
from .host import Methods
from .observations import is_conversation, observe
from .user_code import callable_in, import_file
from .values import plain

KEY = "task.env"
USUAL_NAME = "make_env"
# A number of two digits is two tokens for many models.
MOST_UNNAMED_ACTIONS = 10


def _factory_in(module: ModuleType, name: str | None) -> Callable:
    """Without a name it is `make_env`, or else the file's only environment class."""
    if name is None and not hasattr(module, USUAL_NAME):
        classes = [
            each
            for each in vars(module).values()
            if inspect.isclass(each) and hasattr(each, "reset") and hasattr(each, "step")
        ]
        found = [each for each in classes if each.__module__ == module.__name__] or classes
        if len(found) == 1:
            return found[0]
        if not found:
            raise InputError(
                f"{KEY}: {module.__file__} needs a class with reset and step, or a function "
                f"{USUAL_NAME} that returns a new environment, because many episodes run at once."
            )
    return callable_in(KEY, module, name or USUAL_NAME)


def _names_in_gymnasium(core: object, values: range) -> list[str] | None:
    """FrozenLake and CliffWalking name their actions only as constants, such as LEFT = 0."""
    home = type(core).__module__
    if not home.startswith("gymnasium."):
        return None
    members = vars(sys.modules[home]).items()
    constants = sorted(
        (each, name) for name, each in members if name.isupper() and type(each) is int
    )
    return (
        [name for _, name in constants] if [each for each, _ in constants] == list(values) else None
    )


class Game:
    """One instance of the user's environment, which plays one episode at a time."""

    def __init__(self, spec: dict, module: ModuleType, factory: Callable) -> None:
        self.subject = f"The environment {spec['name']}"
        self.fallback = spec["fallback"]
        with blaming(f"{self.subject} threw in its constructor"):
            self.env = factory(**spec["options"])
        if not (hasattr(self.env, "reset") and hasattr(self.env, "step")):
            raise InputError(f"{self.subject} must have reset and step, but is {show(self.env)}.")
        self.core = getattr(self.env, "unwrapped", self.env)
        self.parse = self._find("parse_reply", module)
        self.expert = self._find("demonstrate", module)
        self.actions = {} if self.parse else self._name_actions(module)
        self.status = {
            "actions": list(self.actions),
            "parses": bool(self.parse),
            "savesState": False,
        }
        self.observation = None

    def _find(self, name: str, module: ModuleType) -> object:
        """The file may supply it, so that an environment from a library needs no subclass."""
        owners = (self.env, self.core, module)
        return next((getattr(each, name) for each in owners if hasattr(each, name)), None)

    def _name_actions(self, module: ModuleType) -> dict[str, int]:
        """Each action's text, and what `step` receives for it. Empty if it takes the reply."""
        space = getattr(self.env, "action_space", None)
        kinds = [kind.__name__ for kind in type(space).__mro__]
        if space is None or "Text" in kinds:
            return {}
        if "Discrete" not in kinds:
            raise InputError(
                f"{self.subject} has the action space {space}. Only Discrete and Text need no "
                "parser, so add a function parse_reply(reply) that returns an action, or None."
            )
        first = int(getattr(space, "start", 0))
        values = range(first, first + int(space.n))
        names = self._find("action_names", module)
        if names is None:
            meanings = getattr(self.core, "get_action_meanings", None)
            known = meanings() if meanings else _names_in_gymnasium(self.core, values)
            names = known and [name.lower() for name in known]
        if names is None and first >= 0 and values[-1] < MOST_UNNAMED_ACTIONS:
            return {str(value): value for value in values}
        is_list = isinstance(names, (list, tuple)) and all(isinstance(n, str) for n in names)
        if not is_list or not len({name.strip() for name in names}) == len(names) == len(values):
            raise InputError(
                f"{self.subject} has {len(values)} actions, so action_names must be a list of "
                f"{len(values)} different words, not {show(names)}."
            )
        # Most tokenizers have one token for a word with its space, and none for such a digit.
        texts = [name if name.isdigit() else f" {name.strip()}" for name in names]
        return dict(zip(texts, values))

    def _observe(self, observation: object) -> str | list:
        self.observation = plain(observation)
        *others, last = [text.strip() for text in self.actions] or [""]
        choices = f"{', '.join(others)} or {last}" if others else last
        with blaming(f"{self.subject} could not be rendered"):
            return observe(self.env, observation, choices and f"Answer {choices}.")

    def _unpack(self, call: str, result: object, *parts: str) -> tuple:
        if isinstance(result, tuple) and len(result) == len(parts):
            return result
        raise InputError(
            f"{self.subject}: {call} must return ({', '.join(parts)}) as in Gymnasium, "
            f"not {show(result)}."
        )

    def reset(self, seed: int, row: dict | None, **_: object) -> dict:
        call = f"reset(seed={seed})"
        with blaming(f"{self.subject} threw in {call}"):
            result = self.env.reset(seed=seed, **({} if row is None else {"options": row}))
        observation, _ = self._unpack(call, result, "observation", "info")
        is_readable = isinstance(observation, str) or is_conversation(observation)
        modes = getattr(self.env, "metadata", {}).get("render_modes", ())
        if not is_readable and "ansi" in modes and not getattr(self.env, "render_mode", None):
            self.core.render_mode = "ansi"
        return {"observation": self._observe(observation), "status": self.status}

    def _action_in(self, content: str, chosen: str | None) -> object:
        """None if the reply names none."""
        if not self.parse:
            return self.actions.get(chosen) if self.actions else content
        with blaming(f"{self.subject} threw in parse_reply({show(content)})"):
            return self.parse(content)

    def step(self, content: str, chosen: str | None = None) -> dict:
        action, penalty = self._action_in(content, chosen), 0
        is_invalid = action is None
        if is_invalid:
            if not self.fallback:
                raise InputError(
                    f"{self.subject}: {show(content)} names no action. Set task.fallback."
                )
            action, penalty = self.fallback["action"], self.fallback["penalty"]
            action = self.actions[action] if self.actions else action

        call = f"step({show(action)})"
        with blaming(f"{self.subject} threw in {call}"):
            result = self.env.step(action)
        observation, reward, terminated, truncated, info = self._unpack(
            call, result, "observation", "reward", "terminated", "truncated", "info"
        )
        if not hasattr(reward, "__float__") or not math.isfinite(reward):
            raise InputError(
                f"{self.subject}: the reward of {call} must be a finite number, not {show(reward)}."
            )
        answer = {
            "reward": float(reward) - penalty,
            "terminated": bool(terminated),
            "truncated": bool(truncated),
            "invalidAction": is_invalid,
            "status": self.status,
        }
        if not (terminated and observation is None):
            answer["observation"] = self._observe(observation)
        for key in ("is_success", "success"):
            if isinstance(info, Mapping) and info.get(key) is not None:
                answer["success"] = bool(info[key])
        return answer

    def anchor(self) -> str | None:
        """A discrete observation is the state, whereas a rendering may show the last move too."""
        return str(self.observation) if isinstance(self.observation, int) else None

    def demonstrate(self) -> str | None:
        """The expert may give a discrete action by its number. None if there is no expert."""
        if not self.expert:
            return None
        with blaming(f"{self.subject} threw in demonstrate()"):
            reply = plain(self.expert() if inspect.ismethod(self.expert) else self.expert(self.env))
        named = (text for text, action in self.actions.items() if action == reply)
        text = reply if isinstance(reply, str) else next(named, None)
        if text is None:
            wanted = "a text or an action" if self.actions else "a text"
            raise InputError(
                f"{self.subject}: demonstrate() must give {wanted}, not {show(reply)}."
            )
        return text

    def close(self) -> None:
        if hasattr(self.env, "close"):
            with blaming(f"{self.subject} threw in close()"):
                self.env.close()


class Games:
    """The task's environments, by session."""

    def __init__(self) -> None:
        self.by_session: dict[int, Game] = {}

    def load(self, env: dict) -> dict:
        self.spec = env
        self.module = import_file(KEY, env["file"])
        self.factory = _factory_in(self.module, env["member"])
        return {"tools": []}

    def open(self, session: int) -> None:
        game = Game(self.spec, self.module, self.factory)
        if any(game.core is other.core for other in self.by_session.values()):
            raise InputError(
                f"{game.subject} gave the same object twice. "
                "Episodes run at once, so make a new one each time."
            )
        self.by_session[session] = game


def methods() -> Methods:
    games = Games()
    playing = games.by_session
    return {
        "load": games.load,
        "open": games.open,
        "reset": lambda session, **opening: playing[session].reset(**opening),
        "step": lambda session, **move: playing[session].step(**move),
        "anchor": lambda session: playing[session].anchor(),
        "demonstrate": lambda session: playing[session].demonstrate(),
        "close": lambda session: playing.pop(session).close(),
    }
