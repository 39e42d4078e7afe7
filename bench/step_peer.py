"""The peer: TRL's GRPOTrainer or SFTTrainer. It takes a step for each line after its workload."""

import json
import resource
import sys
import tempfile
import time
import warnings

import datasets
import peft
import torch
import transformers
import trl


class Pacer(transformers.TrainerCallback):
    """Times each step, and waits for its turn between steps."""

    def __init__(self, setup: str) -> None:
        self.setup = setup
        self.started = 0.0
        self.reply_tokens = 0.0

    def reward(
        self, completions: list[list[dict]], completion_ids: list[list[int]], **_: object
    ) -> list[float]:
        self.reply_tokens = sum(map(len, completion_ids)) / len(completion_ids)
        return [sum(each[0]["content"].encode()) % 1009 for each in completions]

    def on_step_begin(self, *_: object, **__: object) -> None:
        if not sys.stdin.readline():
            sys.exit()
        self.started = time.perf_counter()

    def on_step_end(self, *_: object, **__: object) -> None:
        unit = 1 if sys.platform == "darwin" else 1024
        answer = {
            "seconds": time.perf_counter() - self.started,
            "peakBytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit,
            "replyTokens": self.reply_tokens,
            "setup": self.setup,
        }
        print(json.dumps(answer), file=sys.__stdout__, flush=True)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    sys.stdout = sys.stderr
    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(job["threads"])
    model = transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=job["dtype"])
    adapter = peft.LoraConfig(r=job["rank"], target_modules="all-linear", task_type="CAUSAL_LM")
    pacer = Pacer(
        f"TRL {trl.__version__}, transformers {transformers.__version__}, "
        f"PEFT {peft.__version__}, {job['dtype']}, micro-batches of {job['microBatch']}"
    )
    settings = {
        "output_dir": tempfile.gettempdir(),
        "per_device_train_batch_size": job["microBatch"],
        "gradient_accumulation_steps": len(job["prompts"]) * job["replies"] // job["microBatch"],
        "learning_rate": 1e-6,
        "max_steps": 1000,
        "gradient_checkpointing": False,
        "use_cpu": True,
        "bf16": False,
        "save_strategy": "no",
        "logging_strategy": "no",
        "disable_tqdm": True,
    }
    parts = {
        # Left to itself PEFT keeps the adapter in float32, which costs bf16 two casts a layer.
        "model": peft.get_peft_model(model, adapter, autocast_adapter_dtype=False),
        "processing_class": transformers.AutoTokenizer.from_pretrained(job["model"]),
        "callbacks": [pacer],
    }
    if "rows" in job:
        datasets.disable_progress_bars()
        rows = datasets.Dataset.from_list(job["rows"])
        config = trl.SFTConfig(max_length=None, **settings)
        trl.SFTTrainer(args=config, train_dataset=rows, **parts).train()
        return
    config = trl.GRPOConfig(
        num_generations=job["replies"],
        max_completion_length=job["replyTokens"],
        generation_kwargs={"min_new_tokens": 0 if job.get("ragged") else job["replyTokens"]},
        beta=0.0,
        **settings,
    )
    prompts = datasets.Dataset.from_dict({"prompt": job["prompts"]})
    trl.GRPOTrainer(reward_funcs=pacer.reward, args=config, train_dataset=prompts, **parts).train()


if __name__ == "__main__":
    main()
