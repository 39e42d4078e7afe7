# SmolLM2-135M learns by GRPO to answer sums correctly, judged on prompts that it never trains on.
# Result: Success on held-out prompts goes from under 20% to over 85%, in a minute on 2 cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { data: starter/prompts.jsonl, reward: numeric }
algorithm: { name: grpo, groupSize: 8, klCoef: 0 }
sampling: { maxNewTokens: 16 }
optimizer: { learningRate: 2e-4 }
evaluation: { tasks: 40, samples: 8 } # All of the held-out tenth.
tasksPerStep: 8
steps: 30
