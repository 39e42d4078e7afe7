const WORDS = 'zero one two three four five six seven eight nine ten'.split(' ');

/** Words, because "10" is two tokens for most models, and a digit would cut off any arithmetic. */
export const numberActions = (least: number, most: number): Record<string, number> =>
  Object.fromEntries(WORDS.map((word, value) => [` ${word}`, value]).slice(least, most + 1));
