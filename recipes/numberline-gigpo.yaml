# SmolLM2-135M learns the number line by GiGPO, with no reward but 1 for reaching the target.
# Result: Success goes from 50% to 100%, in a minute on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: numberline, options: { observation: text, rewards: success } }
algorithm: { name: gigpo, groupSize: 8, klCoef: 0 }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
optimizer: { learningRate: 2e-4 }
evaluation: { tasks: 30, samples: 8 }
tasksPerStep: 16
steps: 30
