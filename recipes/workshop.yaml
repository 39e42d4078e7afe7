# Design a car, see how far it drove, and revise it: a weak expert's demonstrations, and then GiGPO.
# Result: Its last car drives 14.8 m after the cold start and 25.4 m after RL, in 24 minutes on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  env: workshop
  options:
    task: car
    blocks: [Wooden Block, Wooden Rod, Log, Ballast, Powered Wheel]
sampling: { maxNewTokens: 260, topP: 0.95 }
evaluation: { tasks: 16, samples: 2 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 2e-3, schedule: linear, warmup: 0.03, maxGradNorm: 1 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 2
    steps: 100
  rl:
    algorithm: { name: gigpo, groupSize: 12, klCoef: 0 }
    optimizer: { learningRate: 2e-4 }
    tasksPerStep: 1
    steps: 24
