# SmolLM2-135M learns blackjack, from text: demonstrations of the best play, and then GiGPO.
# Result: It wins 41.7% of the deals, where the best play wins 42.1%, in 5 minutes on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: blackjack, options: { observation: text } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 300, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: linear, warmup: 0.05 }
    tasksPerStep: 12
    steps: 300
  rl:
    algorithm: { name: gigpo, groupSize: 16, klCoef: 0 }
    optimizer: { learningRate: 3e-5, schedule: cooldown } # Luck decides most deals, so the gradient is noisy.
    evaluation: { every: 10 }
    tasksPerStep: 64
    steps: 20
