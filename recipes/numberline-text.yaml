# SmolLM2-135M learns to walk a number line by PPO, thinking before each move. Minutes on a CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: numberline, options: { observation: text } }
algorithm:
  name: ppo
  rolloutSteps: 2
  epochs: 2
  minibatchSize: 32
  gamma: 0.9
  thoughtWeight: 0.1
sampling: { maxNewTokens: 9 } # Eight tokens of thought, then the move.
adapter: { type: lora, rank: 16, alpha: 32 }
optimizer: { learningRate: 3e-4, valueLearningRate: 1e-3 }
evaluation: { tasks: 30, samples: 2 } # Each of the 30 starts, twice.
tasksPerStep: 32
steps: 30
seed: 1
