import { distance } from 'fastest-levenshtein';

/** What other trainers call things. */
const SYNONYMS = new Map([
  ['lr', 'learningrate'],
  ['batchsize', 'minibatchsize'],
  ['r', 'rank'],
  ['numgenerations', 'groupsize'],
  ['beta', 'klcoef'],
  ['maxcompletionlength', 'maxnewtokens'],
  ['dataset', 'data'],
]);

const lastPart = (name: string): string =>
  (name.split('.').at(-1) ?? '').toLowerCase().replace(/[_\s-]/g, '');

/** " Did you mean …?" for the nearest of some names or dotted keys, or "" if none is near. */
export function didYouMean(given: string, known: readonly string[]): string {
  const word = SYNONYMS.get(lastPart(given)) ?? lastPart(given).slice(0, 100);
  const [best] = known
    .map((name) => ({ name, near: distance(word, lastPart(name)), whole: distance(given, name) }))
    .filter(({ name, near }) => near <= Math.max(2, word.length / 3) || extendsWord(name, word))
    .sort((a, b) => a.near - b.near || a.whole - b.whole);
  return best ? ` Did you mean ${best.name}?` : '';
}

function extendsWord(name: string, word: string): boolean {
  return word.length >= 4 && lastPart(name).startsWith(word);
}
