import { defineReward } from 'thoughtloop';

/** 1 if the reply's last number is the answer. `messages` and the data's `row` are given too. */
export default defineReward<string>(({ reply, ground_truth }) => {
  const answer = reply.match(/\d+/g)?.at(-1);
  return {
    score: answer === String(ground_truth) ? 1 : 0,
    reason: answer ? `answered ${answer}` : 'gave no number',
  };
});
