/** Finds the answer in a reply, or in a worked solution that serves as ground truth. */

/** The inside of the last \boxed{...}, whose braces may nest. */
function lastBoxed(text: string): string | undefined {
  const start = text.lastIndexOf('\\boxed{');
  if (start < 0) return undefined;
  const first = start + '\\boxed{'.length;
  for (let at = first, depth = 1; at < text.length; at++) {
    depth += Number(text[at] === '{') - Number(text[at] === '}');
    if (depth === 0) return text.slice(first, at);
  }
  return undefined;
}

/** What is in <answer> tags, in \boxed{}, or after GSM8K's ####. Or else all after any </think>. */
export function finalAnswer(text: string): string {
  const said = text.split('</think>').at(-1) as string;
  const opened = said.split('<answer>').slice(1).at(-1);
  const marked = opened?.split('</answer>')[0] ?? lastBoxed(said) ?? said.split('####').at(-1);
  return (marked as string).trim();
}

/** A minus after a word, a digit or a bracket is a hyphen or a subtraction. */
const NUMBER =
  /(?:(?<![\w)])[-−])?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d+)?(?:\/\d+)?/gi;

/** Commas may group thousands, and a slash makes a fraction. */
export function numbersIn(text: string): number[] {
  const plain = text.replace(/\\[dt]?frac\{(\d+)\}\{(\d+)\}/g, '$1/$2');
  return (plain.match(NUMBER) ?? []).map((spelt) => {
    const [above, below = 1] = spelt.replace(/[,$]/g, '').replace('−', '-').split('/');
    return Number(above) / Number(below);
  });
}

/** The reply without a Markdown fence around it. */
export function unfenced(text: string): string {
  return /^```\w*\n(.*)```$/s.exec(text.trim())?.[1] ?? text;
}
