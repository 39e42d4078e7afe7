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

/** What follows any reasoning in <think> tags. Reasoning that never ends has said nothing. */
export const afterThinking = (text: string): string =>
  text.split('</think>').at(-1)?.split('<think>')[0] ?? '';

/** What is in <answer> tags, in \boxed{}, or on the line after GSM8K's ####. Or else all that was said. */
export function finalAnswer(text: string): string {
  const said = afterThinking(text);
  const afterLast = (mark: string): string | undefined => said.split(mark).slice(1).at(-1);
  const tagged = afterLast('<answer>')?.split('</answer>')[0];
  return (tagged ?? lastBoxed(said) ?? afterLast('####')?.trim().split('\n')[0] ?? said).trim();
}

/** A minus after a word, a digit or a bracket is a hyphen or a subtraction. */
const NUMBER =
  /(?:(?<![\w)])[-−])?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d+)?(?:\/\d+)?/gi;

const withoutLatex = (text: string): string =>
  text.replace(/\\[dt]?frac\{(\d+)\}\{(\d+)\}/g, '$1/$2').replaceAll('{,}', ',');

/** Commas may group thousands, and a slash makes a fraction. */
export function numbersIn(text: string): number[] {
  return (withoutLatex(text).match(NUMBER) ?? []).map((spelt) => {
    const [above, below = 1] = spelt.replace(/[,$]/g, '').replace('−', '-').split('/');
    return Number(above) / Number(below);
  });
}

/** Undefined unless the text is one number and no more: "5k", "(5)" and "#DIV/0!" are not. */
export function asNumber(text: string): number | undefined {
  const [number = NaN, ...more] = numbersIn(text);
  const isBare = /^[+$€£]?\s*[%$.]?$/.test(withoutLatex(text).replace(NUMBER, ''));
  return isBare && more.length === 0 && Math.abs(number) <= Number.MAX_SAFE_INTEGER
    ? number
    : undefined;
}

/** The reply without a Markdown fence around it. */
export function unfenced(text: string): string {
  return /^```\w*\n(.*)```$/s.exec(text.trim())?.[1] ?? text;
}
