"""The peer in vision.ts: a PPO update written plainly with transformers and PEFT."""

import json
import resource
import sys
import time

import peft
import torch
import transformers
from PIL import Image

MICRO_BATCH = 4
DECODER = r".*text_model.*\.(q|k|v|o|gate|up|down)_proj"


class Learner:
    def __init__(self, workload: dict) -> None:
        self.length = workload["replyTokens"]
        self.processor = transformers.AutoProcessor.from_pretrained(workload["model"])
        base = transformers.AutoModelForImageTextToText.from_pretrained(
            workload["model"], dtype=workload["dtype"]
        )
        self.model = peft.get_peft_model(base, peft.LoraConfig(r=16, target_modules=DECODER)).eval()
        self.value_head = torch.nn.Linear(base.config.text_config.hidden_size, 1)
        trained = [p for p in self.model.parameters() if p.requires_grad]
        self.trained = trained + list(self.value_head.parameters())
        self.optimizer = torch.optim.AdamW(self.trained, lr=1e-4)
        content = [{"type": "text", "text": workload["question"]}, {"type": "image"}]
        chat = [{"role": "user", "content": content}]
        self.prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True)

    def chosen(self, logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return logits.float().log_softmax(-1).gather(-1, ids[:, -self.length :, None])[..., 0]

    @torch.no_grad()
    def collect(self, files: list[str]) -> dict[str, torch.Tensor]:
        """Old log-probs and values come from generation, so no pass is spent on them."""
        inputs = self.processor(
            text=[self.prompt] * len(files),
            images=[[Image.open(file)] for file in files],
            do_image_splitting=False,
            size={"longest_edge": 512},
            return_tensors="pt",
        )
        output = self.model.generate(
            **inputs,
            do_sample=True,
            top_k=0,
            min_new_tokens=self.length,
            max_new_tokens=self.length,
            suppress_tokens=[self.processor.image_token_id],
            output_logits=True,
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        hidden = torch.stack([layers[-1][:, -1] for layers in output.hidden_states], 1)
        return {
            "ids": output.sequences,
            "pixels": inputs["pixel_values"],
            "logProbs": self.chosen(torch.stack(output.logits, 1), output.sequences),
            "values": self.value_head(hidden.float())[..., 0],
        }

    def update(self, files: list[str]) -> None:
        old = self.collect(files)
        returns = (old["ids"][:, -1:] % 2).float()
        advantages = returns - old["values"]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for rows in torch.arange(len(files)).split(MICRO_BATCH):
            output = self.model(
                input_ids=old["ids"][rows, :-1],
                pixel_values=old["pixels"][rows],
                logits_to_keep=self.length,
                output_hidden_states=True,
                use_cache=False,
            )
            ratio = (self.chosen(output.logits, old["ids"][rows]) - old["logProbs"][rows]).exp()
            gain = torch.minimum(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows])
            hidden = output.hidden_states[-1][:, -self.length :].detach().float()
            errors = self.value_head(hidden)[..., 0] - returns[rows]
            ((0.5 * errors.square() - gain).sum() / advantages.numel()).backward()
        torch.nn.utils.clip_grad_norm_(self.trained, 0.5)
        self.optimizer.step()
        self.optimizer.zero_grad()


def main() -> None:
    transformers.logging.disable_progress_bar()
    workload = json.load(sys.stdin)
    torch.set_num_threads(workload["threads"])
    learner = Learner(workload)
    peak_unit = 1 if sys.platform == "darwin" else 1024
    results = []
    for files in workload["updates"]:
        started = time.perf_counter()
        learner.update(files)
        results.append(
            {
                "seconds": time.perf_counter() - started,
                "peakBytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * peak_unit,
                "setup": f"transformers {transformers.__version__}, {workload['dtype']}",
            }
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
