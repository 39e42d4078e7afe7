# Replace prompts.jsonl and reward.ts by your own. Paths start from this file's folder.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: prompts.jsonl # Or .json, .csv, .tsv or .parquet. A tenth is held out for evaluation.
  reward: ./reward.ts
algorithm:
  name: grpo
  groupSize: 8 # Replies to each prompt. The model learns from how their rewards differ.
  klCoef: 0
sampling:
  maxNewTokens: 16 # Raise this for longer answers.
optimizer:
  learningRate: 2e-4
tasksPerStep: 8 # Prompts in a step.
steps: 20
