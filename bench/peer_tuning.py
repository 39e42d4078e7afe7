"""For speed.ts: the peer's fastest dtype and micro-batches, and LibTorch's best matmul throughput.

It runs apart from the peer, so that the search does not raise the peer's peak memory.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable

import peft
import psutil
import torch
import transformers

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
    ids = torch.randint(model.config.vocab_size, (rows, length))
    logits = model(input_ids=ids, logits_to_keep=reply, use_cache=False).logits
    logits.float().log_softmax(-1)[..., 0].mean().backward()


def tokens_that_fit(model: torch.nn.Module) -> int:
    """In half of the free memory, by what autograd saves for a short row."""
    length, saved = 128, {}
    weights = {each.untyped_storage().data_ptr() for each in model.parameters()}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            saved[storage.data_ptr()] = storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        train(model, 1, length, 8)
    return psutil.virtual_memory().available * length // (2 * sum(saved.values()))


def row_seconds(model: torch.nn.Module, shape: dict, rows: int) -> float:
    """To train one row, in micro-batches of `rows`. Small ones are timed several times."""
    length = max(shape["prompts"]) + shape["replyTokens"]
    tries = max(1, 800 // (rows * length))
    return fastest(train, model, rows, length, shape["replyTokens"], tries=tries) / rows


@torch.no_grad()
def sampling_seconds(model: torch.nn.Module, shape: dict, rows: int) -> float:
    """From one row's prompt, and a few tokens of all rows."""
    if shape.get("supervised"):
        return 0
    ids = torch.randint(model.config.vocab_size, (1, max(shape["prompts"])))
    started = time.perf_counter()
    cache = model(input_ids=ids, logits_to_keep=1).past_key_values
    prompt = time.perf_counter() - started
    # Every row gets the first one's cache, recurrent states included.
    cache.reorder_cache(torch.zeros(rows, dtype=torch.long))
    latest = ids[:, :1].expand(rows, 1)
    token = fastest(lambda: model(input_ids=latest, past_key_values=cache), tries=4)
    return rows * prompt + shape["replyTokens"] * token


def best_choice(models: dict[str, torch.nn.Module], shape: dict, most_tokens: int) -> dict:
    """The dtype with the shortest step, and its cheapest micro-batch among the powers of two."""
    rows = len(shape["prompts"]) * shape["replies"]
    most = max(1, min(rows, most_tokens // (max(shape["prompts"]) + shape["replyTokens"])))
    sizes = [2**power for power in range(most.bit_length())]
    middling = sizes[(len(sizes) - 1) // 2]
    costs = {dtype: row_seconds(model, shape, middling) for dtype, model in models.items()}
    dtype = min(
        models, key=lambda each: sampling_seconds(models[each], shape, rows) + rows * costs[each]
    )
    micro_batch = min(
        sizes,
        key=lambda size: (
            costs[dtype] if size == middling else row_seconds(models[dtype], shape, size)
        ),
    )
    return {"dtype": dtype, "microBatch": micro_batch}


@torch.inference_mode()
def best_throughput(config: transformers.PretrainedConfig, dtype: torch.dtype) -> float:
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

    throughputs = []
    for rows in (256, 1024):
        inputs = [torch.randn(rows, columns, dtype=dtype) for _, columns in shapes]
        ways = [(torch.nn.functional.linear, weights)]
        if torch.backends.mkldnn.is_available():
            pack = torch.ops.mkldnn._reorder_linear_weight
            ways.append((packed_linear, [pack(weight, rows) for weight in weights]))
        flops = 2 * rows * sum(weight.numel() for weight in weights)
        throughputs += [flops / fastest(run, way, inputs, each, tries=30) for way, each in ways]
    return max(throughputs)


def main() -> None:
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", FutureWarning)
    job = json.load(sys.stdin)
    torch.set_num_threads(job["threads"])
    # Without the instructions, bf16 is several times slower.
    dtypes = ["float32", "bfloat16"] if job["cpuHasBf16"] else ["float32"]
    models = {dtype: load(job, dtype) for dtype in dtypes}
    # This also warms each model up.
    most_tokens = min(MOST_TOKENS, *(tokens_that_fit(model) for model in models.values()))
    print(f"Micro-batches are tried up to {most_tokens} tokens.", file=sys.stderr)
    answer = {
        "throughput": best_throughput(models["float32"].config, getattr(torch, dtypes[-1])),
        "choices": [best_choice(models, shape, most_tokens) for shape in job["shapes"]],
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
