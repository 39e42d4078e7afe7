/** The commands, with their arguments and help. */

import path from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { writeReport } from '../api/report';
import { readJson } from '../config/files';
import { recipes } from '../config/recipes';
import { MOST_RANKS } from '../config/rendezvous';
import { bytes } from '../config/values';
import { packageRoot } from '../native/addon';
import { InputError } from '../types/errors';
import type { TaskCommand } from '../types/task-plug-in';
import { chatCommand } from './chat';
import type { Context, Output } from './command';
import { doctorCommand } from './doctor';
import { dryRunCommand } from './dry-run';
import { evalCommand } from './eval';
import { exportCommand } from './export';
import { printable, shortPath } from './format';
import { initCommand, STARTERS } from './init';
import { inspectCommand } from './inspect';
import { isFollower } from './launch';
import { scoreCommand } from './score';
import { parsePort, serveCommand } from './serve';
import { defineTaskCommand } from './task-command';
import { trainCommand } from './train';

const EXAMPLES: Record<string, string[]> = {
  '': ['train numberline-text --out runs/first', 'init my-task', 'train --help'],
  train: [
    'train config.yaml --dry-run',
    'train config.yaml --dry-run device=cuda --gpu-memory 80GB',
    'train config.yaml steps=50 sampling.maxNewTokens=128 --out runs/first',
    'train config.yaml steps=200 --out runs/first --resume',
  ],
  eval: ['eval runs/first evaluation.samples=8', 'eval config.yaml sampling.temperature=0'],
  report: ['report runs/a runs/b --out compare.html'],
  export: [
    'export runs/first --out my-model',
    'export runs/first --out my-model --format gguf --quantize q8_0',
  ],
  serve: ['serve runs/first', 'serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8080'],
  chat: ['chat runs/first --compare', 'chat runs/first sampling.temperature=0.7'],
  score: ['score ./reward.ts replies.jsonl', 'score ./stricter.ts runs/first'],
  inspect: ['inspect runs/first --step 3 --episode worst'],
};

function helpWith(examples: readonly string[] = []): string {
  const lines = examples.map((example) => `  thoughtloop ${example}`);
  return lines.length > 0 ? ['\nExamples:', ...lines].join('\n') : '';
}

function recipesCommand(): Output {
  const all = recipes();
  const width = Math.max(...all.map(({ name }) => name.length));
  const lines = all.flatMap(({ name, summary, result = 'It has not been run to its end.' }) => [
    `${name.padEnd(width)}  ${summary}`,
    `${''.padEnd(width)}  ${result}`,
  ]);
  return { text: lines.join('\n'), json: all };
}

function parseProcesses(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MOST_RANKS) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${MOST_RANKS}.`);
}

function parseSize(text: string): number {
  const { data, error } = bytes.safeParse(text);
  if (error) throw new InvalidArgumentError('It must be a size such as 80GB.');
  return data;
}

/** With `plugInFile`, the program has only `taskCommands`, which are that file's. */
export function defineProgram(
  context: Context,
  taskCommands: Record<string, TaskCommand>,
  plugInFile?: string,
): Command {
  const print = ({ text, json, exitCode = 0 }: Output, options: { json?: boolean }): void => {
    context.progress.clear();
    if (!isFollower())
      process.stdout.write(`${options.json ? JSON.stringify(json) : printable(text)}\n`);
    process.exitCode = exitCode;
  };
  const { version } = readJson(path.join(packageRoot, 'package.json')) as { version: string };
  const program = new Command(plugInFile ? `thoughtloop ${plugInFile}` : 'thoughtloop')
    .description('Reinforcement learning for language and vision-language models.')
    .version(version)
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText('after', helpWith(plugInFile ? [] : EXAMPLES['']))
    .showHelpAfterError('Config keys are given as key=value, such as steps=20. See --help.')
    .exitOverride();
  const command = (name: string, description: string, examples = EXAMPLES[name]): Command =>
    program
      .command(name)
      .description(description)
      .option('--json', 'print the result as JSON')
      .addHelpText('after', helpWith(examples));
  const withTaskCommands = (): Command => {
    for (const [name, given] of Object.entries(taskCommands)) {
      const examples = given.examples?.map((rest) =>
        [plugInFile ?? [], name, rest].flat().join(' '),
      );
      defineTaskCommand(command(name, given.description, examples ?? []), given, print);
    }
    return program;
  };
  if (plugInFile) return withTaskCommands();

  const overrides = [
    '[overrides...]',
    'config keys to change, such as optimizer.learningRate=3e-4',
  ] as const;

  const nproc = [
    '--nproc <count>',
    'processes on this host, such as one for each GPU',
    parseProcesses,
    1,
  ] as const;

  command('init', 'Write a small project that trains as it stands.')
    .argument('[folder]', 'where to write it', '.')
    .addOption(
      new Option(
        '--starter <name>',
        'reward: RL on a reward of your own; labels: a cold start and then RL on labelled rows',
      )
        .choices(Object.keys(STARTERS))
        .default('reward'),
    )
    .action((folder, options) => print(initCommand(folder, options.starter), options));
  command('train', 'Train a model, and write a run folder with its adapter.')
    .argument('<config>', 'a YAML file or the name of a recipe')
    .argument(...overrides)
    .option('--out <folder>', 'a new or empty folder (default: runs/<date and time>)')
    .option('--resume', "go on from the folder's newest checkpoint, or start if it has none")
    .option(...nproc)
    .option('--dry-run', 'check the config, data and rewards, and estimate the memory')
    .option('--gpu-memory <size>', 'with --dry-run: plan for a GPU of this size', parseSize)
    .action(async (config, args, options) => {
      if (options.gpuMemory && !options.dryRun)
        throw new InputError('--gpu-memory needs --dry-run. To limit a run, set memoryBudget.');
      const run = options.dryRun ? dryRunCommand : trainCommand;
      print(await run(config, args, options, context), options);
    });
  command('eval', "Evaluate a run's adapter, or the untrained model of a config or recipe.")
    .argument(
      '<source>',
      'a run folder, one of its checkpoints, a YAML file or the name of a recipe',
    )
    .argument(...overrides)
    .option('--policy <file>', "a script that plays in the model's place")
    .option(...nproc)
    .action(async (source, args, options) =>
      print(await evalCommand(source, args, options, context), options),
    );
  command('report', 'Write a page of curves and episodes, for one run or several side by side.')
    .argument('<runs...>', 'run folders. Those that differ only in their seeds are averaged')
    .option('--out <file>', "an .html file (default: report.html, in a lone run's folder)")
    .action((runs, options) => {
      const page = writeReport(runs, options.out);
      print({ text: `The report is ${shortPath(page)}`, json: { page } }, options);
    });
  command('export', "Merge a run's adapter into its model, for transformers or llama.cpp.")
    .argument('<run>', 'a run folder or one of its checkpoints')
    .requiredOption('--out <folder>', 'a new or empty folder')
    .option('--format <format>', 'safetensors (the default), or gguf with a Modelfile for Ollama')
    .option(
      '--dtype <dtype>',
      'for safetensors: float32 (the default), or bfloat16 at half the size',
    )
    .option('--quantize <type>', 'for gguf: f16 (the default), bf16, q8_0 or q4_0', (type) =>
      type.toLowerCase(),
    )
    .action(async (run, options) => print(await exportCommand(run, options, context), options));
  command('serve', 'Offer a run or a model through an OpenAI-compatible API.')
    .argument('<source>', "a run folder, one of its checkpoints, a model's folder or a hub id")
    .argument('[overrides...]', 'config keys to change, such as sampling.temperature=0')
    .option('--port <number>', 'the port, or 0 for any that is free', parsePort, 8000)
    .option('--host <address>', 'any but loopback needs THOUGHTLOOP_API_KEY', '127.0.0.1')
    .action((source, args, options) =>
      serveCommand(source, args, options, context, (output) => print(output, options)),
    );
  command('chat', 'Talk to a model in the terminal.')
    .argument('<source>', "a run folder, one of its checkpoints, a model's folder or a hub id")
    .argument('[overrides...]', 'config keys to change, such as sampling.temperature=0.7')
    .option('--compare', 'let the model from before training answer too')
    .option('--system <text>', "a system message, in place of the task's")
    .action(async (source, args, options) => {
      const output = await chatCommand(source, args, options, context);
      if (options.json) print(output, options);
      process.exitCode = output.exitCode;
    });
  command('score', 'Try a reward on saved conversations, with no model.')
    .argument('<reward>', "a .ts or .js file, a built-in name, a service's address, or a config")
    .argument('<conversations>', 'a data file whose rows have replies, or a run folder')
    .argument(...overrides)
    .action(async (reward, file, args, options) =>
      print(await scoreCommand(reward, file, args, context), options),
    );
  command('inspect', 'Print an episode of a run.')
    .argument('<run>', 'a run folder')
    .option('--step <number>', 'the training step (default: the last)')
    .option('--episode <which>', 'a number from 1, best, worst or failed', '1')
    .action(async (run, options) => print(await inspectCommand(run, options), options));
  command('recipes', 'List the ready-made configs, with their results and times.').action(
    (options) => print(recipesCommand(), options),
  );
  command('doctor', 'Check the install, and show what this host offers.').action(async (options) =>
    print(await doctorCommand(context.signal), options),
  );
  return withTaskCommands();
}
