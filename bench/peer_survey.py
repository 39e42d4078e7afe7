"""For speed.ts: the peer's fastest dtype and micro-batches, and LibTorch's best rate of products.

It runs apart from the peer, so that the search does not raise the peer's peak memory.
"""

import json
import sys
import time
from collections.abc import Callable

import peft
import torch
import transformers

DTYPES = ["float32", "bfloat16"]
MOST_TOKENS = 2700


def fastest(work: Callable[..., object], *args: object, tries: int = 2) -> float:
    times = []
    for _ in range(tries):
        started = time.perf_counter()
        work(*args)
        times.append(time.perf_counter() - started)
    return min(times)


def load(job: dict, dtype: str) -> torch.nn.Module:
    model = transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=dtype)
    adapter = peft.LoraConfig(r=job["rank"], target_modules="all-linear", task_type="CAUSAL_LM")
    return peft.get_peft_model(model, adapter, autocast_adapter_dtype=False)


def train(model: torch.nn.Module, rows: int, length: int, reply: int) -> None:
    ids = torch.randint(100, 40_000, (rows, length))
    logits = model(input_ids=ids, logits_to_keep=reply, use_cache=False).logits
    logits.float().log_softmax(-1)[..., 0].mean().backward()


def small_step(model: torch.nn.Module) -> None:
    ids = torch.randint(100, 40_000, (16, 8))
    with torch.no_grad():
        model.generate(input_ids=ids, min_new_tokens=8, max_new_tokens=8, pad_token_id=0)
    train(model, 4, 64, 32)


def best_micro_batch(model: torch.nn.Module, shape: dict) -> int:
    """The power of two at which a row is cheapest, of those with up to MOST_TOKENS."""
    length, reply = max(shape["prompts"]) + shape["replyTokens"], shape["replyTokens"]
    most = min(len(shape["prompts"]) * shape["replies"], MOST_TOKENS // length)
    sizes = [2**power for power in range(most.bit_length())]
    return min(sizes, key=lambda rows: fastest(train, model, rows, length, reply) / rows)


@torch.inference_mode()
def best_rate(config: transformers.PretrainedConfig, dtype: torch.dtype) -> float:
    """FLOP/s over a layer's shapes: plain or with weights packed by oneDNN, on few rows or many."""
    hidden, wide = config.hidden_size, config.intermediate_size
    keys = hidden // config.num_attention_heads * config.num_key_value_heads
    shapes = [(hidden + 2 * keys, hidden), (hidden, hidden), (2 * wide, hidden), (hidden, wide)]
    weights = [torch.randn(shape, dtype=dtype) for shape in shapes]

    def packed_linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")

    def run(linear: Callable[..., object], inputs: list, matrices: list) -> None:
        for x, weight in zip(inputs, matrices, strict=True):
            linear(x, weight)

    rates = []
    for rows in (256, 1024):
        inputs = [torch.randn(rows, columns, dtype=dtype) for _, columns in shapes]
        ways = [(torch.nn.functional.linear, weights)]
        if torch.backends.mkldnn.is_available():
            pack = torch.ops.mkldnn._reorder_linear_weight
            ways.append((packed_linear, [pack(weight, rows) for weight in weights]))
        flops = 2 * rows * sum(weight.numel() for weight in weights)
        rates += [flops / fastest(run, way, inputs, each, tries=30) for way, each in ways]
    return max(rates)


def main() -> None:
    transformers.logging.disable_progress_bar()
    job = json.load(sys.stdin)
    torch.set_num_threads(job["threads"])
    models = {dtype: load(job, dtype) for dtype in DTYPES}
    dtype = min(DTYPES, key=lambda each: fastest(small_step, models[each]))
    answer = {
        "dtype": dtype,
        "rate": best_rate(models[dtype].config, getattr(torch, dtype)),
        "microBatches": [best_micro_batch(models[dtype], shape) for shape in job["shapes"]],
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
