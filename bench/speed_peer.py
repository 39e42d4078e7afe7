"""The peer in speed.ts: transformers with PEFT. It reads a workload from stdin.

With no argument it prints its fastest dtype and micro-batch. Given those, it runs a round at
once and another for each further line, in a process whose peak memory the search has not raised.
"""

import json
import resource
import sys
import time
from collections.abc import Callable

import peft
import torch
import transformers

DTYPES = ["float32", "bfloat16"]
MICRO_BATCHES = [2, 4, 8, 16]


def load(workload: dict, dtype: str) -> torch.nn.Module:
    model = transformers.AutoModelForCausalLM.from_pretrained(workload["model"], dtype=dtype)
    adapter = peft.LoraConfig(
        r=workload["rank"], target_modules="all-linear", task_type="CAUSAL_LM"
    )
    # Left to itself PEFT keeps the adapter in float32, which costs a bf16 model two casts a layer.
    return peft.get_peft_model(model, adapter, autocast_adapter_dtype=False).eval()


def sample(model: torch.nn.Module, workload: dict, length: int) -> None:
    prompts = torch.tensor(workload["prompts"])
    with torch.inference_mode():
        model.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            num_return_sequences=len(workload["replies"][0]),
            min_new_tokens=length,
            max_new_tokens=length,
        )


def train(model: torch.nn.Module, workload: dict, micro_batch: int) -> None:
    groups = zip(workload["prompts"], workload["replies"], strict=True)
    rows = torch.tensor([prompt + reply for prompt, replies in groups for reply in replies])
    length = len(workload["replies"][0][0])
    for batch in rows.split(micro_batch):
        logits = model(input_ids=batch[:, :-1], logits_to_keep=length, use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), batch[:, -length:].flatten(), reduction="sum"
        )
        (loss / (len(rows) * length)).backward()
    model.zero_grad()


def timed(work: Callable[..., None], *args: object) -> float:
    started = time.perf_counter()
    work(*args)
    return time.perf_counter() - started


def choose(workload: dict) -> dict:
    models = {dtype: load(workload, dtype) for dtype in DTYPES}
    trial = {"prompts": workload["prompts"][:1], "replies": [workload["replies"][0][:2]]}

    def trial_seconds(dtype: str) -> float:
        return timed(train, models[dtype], trial, 2) + timed(sample, models[dtype], trial, 8)

    dtype = min(DTYPES, key=lambda each: min(trial_seconds(each), trial_seconds(each)))
    micro_batch = min(MICRO_BATCHES, key=lambda size: timed(train, models[dtype], workload, size))
    return {"dtype": dtype, "microBatch": micro_batch}


def run_round(model: torch.nn.Module, workload: dict, choice: dict) -> dict:
    peak_unit = 1 if sys.platform == "darwin" else 1024
    return {
        "sampleSeconds": timed(sample, model, workload, len(workload["replies"][0][0])),
        "trainSeconds": timed(train, model, workload, choice["microBatch"]),
        "peakBytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * peak_unit,
        "setup": f"transformers {transformers.__version__}, PEFT {peft.__version__}, "
        f"{choice['dtype']}, micro-batches of {choice['microBatch']}",
    }


def main() -> None:
    transformers.logging.disable_progress_bar()
    workload = json.loads(sys.stdin.readline())
    torch.set_num_threads(workload["threads"])
    if len(sys.argv) == 1:
        print(json.dumps(choose(workload)))
        return
    choice = json.loads(sys.argv[1])
    model = load(workload, choice["dtype"])
    while True:
        print(json.dumps(run_round(model, workload, choice)), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main()
