# Name a bank customer's intent: a cold start on 10 messages for each of 77, then GRPO told only right or wrong.
# The data is BANKING77, by Casanueva, Temčinas, Gerz, Henderson and Vulić (PolyAI), under CC BY 4.0.
# Result: Accuracy is 78.4% after the cold start and 90.7% after RL, in about 50 minutes on 2 cores without bf16.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/train.csv
  columns:
    prompt: text
    ground_truth: "{{ category | replace('_', ' ') }}" # Words take fewer tokens than snake_case.
  system: Name the intent.
  reward: exact
sampling: { maxNewTokens: 12 }
evaluation:
  data: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/test.csv
  temperature: 0
checkpointEvery: 50
stages:
  cold-start:
    task: { rows: { perLabel: 10 } }
    algorithm: { name: sft, epochs: 5 }
    optimizer: { learningRate: 1.5e-3, schedule: linear, warmup: 0.05, maxGradNorm: 1 }
  rl:
    task: { rows: rest }
    algorithm:
      name: grpo
      groupSize: 32 # Finds rare right answers. Replies that agree are computed once.
      estimator: maxRl # Counts those rare ones most.
      skipAbove: 0.9 # Spends no time on messages that it nearly always gets right.
      klCoef: 0
    sampling: { temperature: 1.1 }
    optimizer: { learningRate: 6e-4, schedule: linear, warmup: 0.03, maxGradNorm: 1 }
    tasksPerStep: 32
    steps: 700
