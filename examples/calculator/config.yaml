# npx thoughtloop train examples/calculator/config.yaml --out runs/calculator
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: prompts.jsonl
  tools: ./tools.ts
  reward: ./reward.ts
  maxSteps: 2 # A call, then the answer.
  # So small a model calls no tool until it has been shown how.
  examples:
    - { role: user, content: What is 21 times 34? }
    - role: assistant
      content: '<tool_call>{"name": "multiply", "arguments": {"a": 21, "b": 34}}</tool_call>'
    - { role: tool, content: "714" }
    - { role: assistant, content: It is 714. }
algorithm: { name: grpo, groupSize: 8, klCoef: 0 }
scoring: { episodeReturn: sum } # Group methods then count the step rewards too.
sampling: { maxNewTokens: 40 }
optimizer: { learningRate: 2e-4 }
tasksPerStep: 4
steps: 12
