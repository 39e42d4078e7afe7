# SmolVLM-256M learns the number line from its image alone, thinking before each move.
# Result: Success goes from about 60% to 99% or more, in 5 minutes on 2 cores.
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 } # One tile of 64 tokens.
task: { env: numberline, options: { observation: image } }
algorithm:
  { name: ppo, rolloutSteps: 2, epochs: 1, minibatchSize: 32, gamma: 0.5, thoughtWeight: 0.02 }
sampling: { maxNewTokens: 9 } # Eight tokens of thought, then the move.
optimizer: { learningRate: 5e-4, schedule: cooldown } # A last full update can undo a solved game.
evaluation: { tasks: 30, samples: 2 } # Each of the 30 starts, twice.
tasksPerStep: 64
steps: 27
