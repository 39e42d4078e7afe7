"""A reward for reward-kit's own server, and a check of our JSON against its models."""

import json
import re
import sys

from reward_kit import reward_function
from reward_kit.agent.models import StepData
from reward_kit.models import EvaluateResult, Message, MetricResult, StepOutput


@reward_function
def last_number(messages: list[Message], ground_truth: str, **kwargs: object) -> EvaluateResult:
    if kwargs.get("fail"):
        raise ValueError("asked to fail")
    numbers = re.findall(r"\d+", messages[-1].content or "")
    right = float(numbers[-1:] == [ground_truth])
    return EvaluateResult(
        score=right,
        reason=f"saw {numbers}",
        metrics={"success": MetricResult(score=right, reason="", is_score_valid=True)},
        step_outputs=[StepOutput(step_index=0, base_reward=0.25)],
    )


if __name__ == "__main__":
    given = json.load(sys.stdin)
    results = [EvaluateResult.model_validate(each) for each in given["results"]]
    steps = [StepData.model_validate(each) for each in given["steps"]]
    print(f"{len(results)} results and {len(steps)} steps")
