# SmolLM2-135M learns to make 12 from two cards, from text: a few demonstrations, and then GiGPO.
# Result: It wins 47% of the hands after the cold start and all of them after RL, in 6 minutes on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: ezpoints, options: { observation: text } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 19, temperature: 0 } # Every hand that the game has, so none is held out.
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 1e-3, schedule: linear }
    tasksPerStep: 4
    steps: 20
  rl:
    # Adding wins 15 of the hands. A strong KL penalty keeps the model trying to multiply.
    algorithm: { name: gigpo, groupSize: 16, episodeWeight: 0, klCoef: 3 }
    optimizer: { learningRate: 3e-4, schedule: cooldown }
    evaluation: { every: 10 }
    tasksPerStep: 8
    steps: 100
