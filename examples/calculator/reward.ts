import { defineReward } from 'thoughtloop';

/** 1 for the right answer, and a little for the first turn if its call worked out the product. */
export default defineReward<string>(({ messages, prompt_message_count, reply, ground_truth }) => {
  const [, toolAnswer] = messages.slice(prompt_message_count);
  const calculated = toolAnswer?.role === 'tool' && toolAnswer.content === ground_truth;
  const right = reply.match(/\d+/g)?.at(-1) === ground_truth;
  return {
    score: Number(right),
    step_outputs: [{ step_index: 0, base_reward: calculated ? 0.5 : 0 }],
    metrics: {
      success: { score: Number(right), reason: 'the last number is the product' },
      calculated: { score: Number(calculated), reason: 'the tool gave the product' },
    },
  };
});
