import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { Policy } from '../../lib';
import { openBaseModel } from '../../lib/policy/base-model';
import { parseToolCalls } from '../../lib/policy/chat/tool-calls';
import { encodePrompt } from '../../lib/policy/prompt';
import { readTensorTable } from '../../lib/policy/safetensors';
import { Toolbox } from '../../lib/rollout/toolbox';
import { judgeReply } from '../../lib/tasks/machines/judge';
import { machineOptions } from '../../lib/tasks/machines/options';
import { Invalid, type readTree, spellTree, treeInReply } from '../../lib/tasks/machines/tree';
import { badInput, fixture, folderWith, ids, readJson, root } from '../support';
import {
  EDGE_NUMBERS,
  fuzzing,
  mutated,
  mutations,
  spliced,
  splices,
  wholeModel,
} from '../support/fuzz';

const oddJson = (...words: unknown[]) =>
  fc.oneof(
    fc.constantFrom(...EDGE_NUMBERS),
    fc.constantFrom(null, '', '__proto__', 'constructor', 'length', ...words),
    fc.jsonValue({ maxDepth: 2 }),
  );
const jsonPiece = fc.constantFrom(...'019-.e"\\[]{},: \0', '', 'null', '\ud800', '"__proto__":');

function safetensors(header: string, data: Buffer): Buffer {
  const length = BigUint64Array.of(BigInt(Buffer.byteLength(header)));
  return Buffer.concat([Buffer.from(length.buffer), Buffer.from(header), data]);
}

function partsOf(bytes: Buffer) {
  const end = 8 + bytes.readUInt32LE(0);
  return { header: bytes.subarray(8, end).toString(), data: bytes.subarray(end) };
}

/** Its result, or undefined if it names the fault as the caller's. Any other failure is thrown. */
async function unlessRefused<Result>(work: () => Result | Promise<Result>, culprit = '') {
  try {
    return await work();
  } catch (error) {
    if (error.name === 'InputError' && error.message.includes(culprit)) return undefined;
    throw error;
  }
}

t.test(
  'safetensors: a file is refused by name, or every number is read from where it was put',
  async (t) => {
    const file = path.join(folderWith(), 'weights.safetensors');
    const tensors = fc.array(fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 3 }), {
      minLength: 1,
      maxLength: 4,
    });
    // A tensor's bytes are all its number in the file, so a read from elsewhere shows.
    const written = (shapes: number[][]) => {
      const parts = shapes.map((shape, index) =>
        Buffer.alloc(
          shape.reduce((a, b) => a * b, 2),
          index + 1,
        ),
      );
      let end = 0;
      const entries = shapes.map((shape, index) => {
        const start = end;
        end += parts[index].length;
        return [`w${index}`, { dtype: 'BF16', shape, data_offsets: [start, end] }];
      });
      return { header: Object.fromEntries(entries), data: Buffer.concat(parts) };
    };
    const damage = fc.oneof(
      mutations(oddJson('F32', 'F16', 'F64', 'U8', 'BOOL'), 1).map(
        (changes) => (header, data) => safetensors(JSON.stringify(mutated(header, changes)), data),
      ),
      oddJson().map((whole) => (_, data) => safetensors(JSON.stringify(whole), data)),
      splices(jsonPiece).map(
        (edits) => (header, data) => safetensors(spliced(JSON.stringify(header), edits), data),
      ),
      // As in a file that was cut short, added to, or whose header has another length than it says.
      splices(fc.constantFrom('', ' ', '\0', '\xff')).map((edits) => (header, data) => {
        const bytes = safetensors(`${JSON.stringify(header)}    `, data).toString('latin1');
        const [[place, cut, inserted]] = edits;
        const shortened = Buffer.from(bytes, 'latin1');
        shortened.writeUInt32LE(shortened.readUInt32LE(0) - cut);
        return place % 2
          ? shortened
          : Buffer.from(bytes.slice(0, bytes.length - cut) + inserted.repeat(cut + 1), 'latin1');
      }),
    );
    const property = fc.asyncProperty(tensors, damage, async (shapes, damaged) => {
      const { header, data } = written(shapes);
      fs.writeFileSync(file, safetensors(JSON.stringify(header), data));
      if (
        JSON.stringify(readTensorTable(file).map(({ shape }) => shape)) !== JSON.stringify(shapes)
      )
        return false;

      const bytes = damaged(header, data);
      fs.writeFileSync(file, bytes);
      const table = await unlessRefused(() => readTensorTable(file), file);
      if (!table) return true;
      const used = table.filter(({ dtype }) => dtype === 'BF16');
      return (
        table.length === shapes.length &&
        used.every(({ shape, offset }) => {
          const size = shape.reduce((a, b) => a * b, 2);
          const own = bytes.subarray(offset, offset + size);
          return (
            own.length === size && own.every((byte) => byte === own[0] && byte <= shapes.length)
          );
        })
      );
    });
    await t.resolves(fc.assert(property, fuzzing(1500)));
    t.throws(() => readTensorTable(folderWith()), badInput(/folder-\w+ /));
  },
);

for (const name of ['llama', 'cold-start/nf4-nested', 'cold-start/int8']) {
  t.test(
    `safetensors: ${name} with a damaged header loads and scores, or is refused`,
    async (t) => {
      const folder = wholeModel(name);
      const file = path.join(folder, 'model.safetensors');
      const { header, data } = partsOf(fs.readFileSync(file));
      const stateAt = data.indexOf('{"quant_type"');
      const damage = fc.oneof(
        mutations(oddJson('F32', 'F16', 'BF16', 'I8', 'U8', 'F64'), 2).map(
          (changes) => () =>
            safetensors(JSON.stringify(mutated(JSON.parse(header), changes)), data),
        ),
        // A four-bit matrix is described by JSON among the data.
        fc.tuple(fc.nat(160), fc.constantFrom(...'01239-')).map(([at, digit]) => () => {
          const place = Math.max(0, stateAt) + at;
          return safetensors(header, Buffer.from(data).fill(digit, place, place + 1));
        }),
      );
      const score = async () => {
        await using policy = await Policy.load(folder);
        return await policy.score([{ prompt: { tokens: ids(1, 2) }, tokens: ids(3) }]);
      };
      t.ok(await score());
      const property = fc.asyncProperty(damage, async (damaged) => {
        fs.writeFileSync(file, damaged());
        await unlessRefused(score, folder);
      });
      await t.resolves(fc.assert(property, fuzzing(80)));
    },
  );
}

const machines = fs
  .readdirSync(path.join(root, 'examples/machines'))
  .map((name) => readJson(path.join(root, 'examples/machines', name)));
const machine = fc.constantFrom(...machines);
const blockNames = [...new Set(machines.flat().map(({ type }) => type))];
const changedMachine = fc
  .tuple(machine, mutations(fc.oneof(fc.nat(8), fc.constantFrom(...blockNames), oddJson())))
  .map(([sound, changes]) => JSON.stringify(mutated(sound, changes)));

t.test('trees: a reply is refused with a reason, or its tree obeys the rules', async (t) => {
  const garbled = fc
    .tuple(machine, splices(fc.oneof(jsonPiece, fc.constantFrom('```', '```json'))))
    .map(([sound, edits]) => spliced(`So:\n\`\`\`json\n${JSON.stringify(sound)}\n\`\`\``, edits));
  const deep = fc.nat(90_000).map((depth) => '['.repeat(depth) + ']'.repeat(depth));
  const seen = { read: 0, refused: 0 };
  const reply = fc.oneof(
    { arbitrary: changedMachine, weight: 60 },
    { arbitrary: garbled, weight: 40 },
    deep,
  );
  const property = fc.property(reply, (text) => {
    let tree: ReturnType<typeof readTree>;
    try {
      tree = treeInReply(text);
    } catch (error) {
      seen.refused++;
      return error instanceof Invalid && error.message.length < 400;
    }
    seen.read++;
    const taken = tree.flatMap(({ mounts }) =>
      mounts.length === 1 ? `${mounts[0].parent} ${mounts[0].face}` : [],
    );
    const spelt = JSON.stringify(spellTree(tree));
    return (
      tree.every(({ type }, index) => (type.name === 'Starting Block') === (index === 0)) &&
      tree.every(({ mounts }, index) =>
        mounts.every(({ parent, face }) => parent < index && face in tree[parent].type.faces),
      ) &&
      new Set(taken).size === taken.length &&
      JSON.stringify(spellTree(treeInReply(spelt))) === spelt
    );
  });
  t.doesNotThrow(() => fc.assert(property, fuzzing(3000)));
  t.ok(seen.read > 0.02 * seen.refused && seen.refused > seen.read, 'both happen', seen);
});

t.test('trees: whatever is read gets a finite score', async (t) => {
  let simulated = 0;
  const property = fc.asyncProperty(
    changedMachine,
    fc.constantFrom('car', 'catapult'),
    async (text, task) => {
      const { valid, score, reason } = await judgeReply(text, machineOptions({ task }));
      simulated += Number(valid);
      return reason !== '' && (valid ? score >= 0 && score < Infinity : score === 0);
    },
  );
  await t.resolves(fc.assert(property, fuzzing(400)));
  t.ok(simulated > 0);
});

// The first closing tag ends a call, even within a string, so no argument can hold one.
const TAGS = ['<tool_call>', '<|python_tag|>'];
const words = fc.string({
  unit: fc.constantFrom(...TAGS, ...'a "\\{}[]\n$&', '\u2028', '😀'),
  maxLength: 5,
});
const call = fc.record({
  name: fc.constantFrom('go', 'toString', '__proto__'),
  arguments: fc.dictionary(
    fc.constantFrom('to', 'items', 'length', '__proto__'),
    fc.oneof(words, fc.jsonValue({ maxDepth: 2 })),
  ),
});
const tagged = (each: object) => `<tool_call>\n${JSON.stringify(each)}\n</tool_call>`;

t.test('tool calls: each comes back as it was written, whatever its arguments hold', async (t) => {
  const parsedAs = (reply: string, content: string, calls: any[]) =>
    JSON.stringify(parseToolCalls(reply)) ===
    JSON.stringify({
      content,
      calls: calls.map((each) => ({ name: each.name, arguments: JSON.stringify(each.arguments) })),
    });
  const property = fc.property(
    fc.array(call, { minLength: 1, maxLength: 3 }),
    (calls) =>
      parsedAs(`Well. ${calls.map(tagged).join('\n')}`, 'Well.', calls) &&
      parsedAs(tagged(calls), '', calls) &&
      ['', '<|python_tag|>'].every((tag) =>
        parsedAs(tag + JSON.stringify(calls[0]), '', [calls[0]]),
      ),
  );
  t.doesNotThrow(() => fc.assert(property, fuzzing(1000)));
});

t.test('tool calls: any reply gets an answer for each call, and a next prompt', async (t) => {
  const parameters = { type: 'object', properties: { to: { type: 'number' } } };
  const toolbox = new Toolbox([{ name: 'go', parameters, run: (args) => args }], 30);
  const bases = await Promise.all(
    ['llama', 'qwen2', 'qwen3'].map((name) => openBaseModel(fixture(name), {})),
  );
  const reply = fc.oneof(
    fc.tuple(call, mutations(oddJson())).map(([sound, changes]) => tagged(mutated(sound, changes))),
    fc
      .tuple(
        fc.array(call, { maxLength: 3 }),
        splices(fc.oneof(jsonPiece, words, fc.constant('</tool_call>'))),
      )
      .map(([calls, edits]) => spliced(calls.map(tagged).join(''), edits)),
  );
  const property = fc.asyncProperty(
    reply,
    fc.constantFrom(...bases.keys()),
    async (text, which) => {
      const { content, calls } = parseToolCalls(text);
      if (calls.length === 0) return content === text;
      const tool_calls = calls.map((each, index) => ({
        id: `call_${index}`,
        type: 'function' as const,
        function: each,
      }));
      const { messages } = await toolbox.answer(tool_calls, {
        row: {},
        ground_truth: 0,
        seed: 0,
        state: {},
      });
      const conversation = [
        { role: 'user', content: 'Go.' },
        { role: 'assistant', content, tool_calls },
        ...messages,
      ];
      const { tokens } = await encodePrompt(bases[which], conversation, toolbox.schemas);
      return messages.length === calls.length && tokens.length > 0;
    },
  );
  await t.resolves(fc.assert(property, fuzzing(500)));
});
