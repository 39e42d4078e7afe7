# SmolLM2-135M learns to walk a number line by PPO, thinking before each move. Minutes on a CPU.
# Result: Success goes from about 60% to 100%, in under 3 minutes on 2 cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: numberline, options: { observation: text } }
algorithm:
  name: ppo
  rolloutSteps: 2
  epochs: 1 # Sampling costs a third of training, so fresh steps beat a second pass.
  minibatchSize: 32
  gamma: 0.5 # Each move is judged at once, and later rewards are mostly noise.
  thoughtWeight: 0.02 # The thoughts start out idle.
sampling: { maxNewTokens: 9 } # Eight tokens of thought, then the move.
adapter: { type: lora, rank: 16, alpha: 32 }
optimizer: { learningRate: 5e-4, valueLearningRate: 1e-3 }
evaluation: { tasks: 30, samples: 2 } # Each of the 30 starts, twice.
tasksPerStep: 64
steps: 24
seed: 1
