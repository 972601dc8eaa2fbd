import { readFileSync } from 'node:fs';
import { Command, InvalidArgumentError, Option } from 'commander';
import { DEAD_LETTER_REASONS } from '../../runtime/control/dead-letter-reasons.ts';
import { codeOf, UserError } from '../platform/errors.ts';
import type { CallOptions } from './call.ts';
import type { ProfileOptions } from './profile.ts';
import type { PsOptions } from './ps.ts';
import type { ResizeOptions } from './resize.ts';
import type { DevOptions } from './dev.ts';
import type { ExplainOptions } from './explain.ts';
import type { FindOptions } from './find.ts';
import { LEVELS } from './log-entry.ts';
import type { LogsOptions } from './logs.ts';
import type { OperatorOptions } from './operator.ts';
import { addExamples } from './examples.ts';
import { asKubectlReads } from './kubectl-flags.ts';
import type { OutputOptions } from './output.ts';
import type { PlaceOptions, ReadOptions } from './resources.ts';
import type { DrillOptions } from './drill.ts';
import type { ImportOptions } from './import.ts';
import type { PromoteOptions } from './promote.ts';
import type { SwitchoverOptions } from './switchover.ts';
import type { PurgeOptions } from './purge.ts';
import type { ResetOptions } from './reset.ts';
import type { RedriveOptions } from './redrive.ts';
import type { ReplaceOptions } from './replace.ts';
import type { SendOptions } from './send.ts';
import type { TailOptions } from './tail.ts';
import type { TopOptions } from './top.ts';

const NAME_HELP = 'a resource, as NAME or KIND/NAME; left out, all of them';
const FILES_HELP = 'YAML or JSON manifests, folders of them, or - for standard input';

export async function main(): Promise<void> {
  process.stdout.on('error', (error) => {
    // EPIPE is no fault: it means that a reader such as `head` has seen enough.
    if (codeOf(error) !== 'EPIPE') throw error;
  });
  try {
    await buildProgram().parseAsync(asKubectlReads(process.argv.slice(2)), { from: 'user' });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    (await import('./output.ts')).warn(error.message);
    process.exitCode = 1;
  }
}

/** Each command is imported only when it runs, because the Kubernetes client alone takes half a second to load. */
function buildProgram(): Command {
  const manifest = readFileSync(new URL('../../../package.json', import.meta.url), 'utf8');
  const program = new Command('sluice')
    .description('RPC servers and message brokers that tune themselves')
    .version((JSON.parse(manifest) as { version: string }).version);

  program
    .command('dev')
    .description('run manifests on this machine until interrupted')
    .argument('<FILE...>', FILES_HELP)
    .option('--data-dir <DIR>', 'where messages, records and credentials are kept', '.sluice')
    .option('--ephemeral-ports', 'let the system choose every port, and keep none for the next run', false)
    .option(
      '--allow-host <NAME>',
      "a name besides localhost that HTTP clients use, such as a tunnel's; may be repeated",
      collect,
    )
    .option('--inspect', 'let a debugger attach to each member of an RpcCluster, which then has one worker')
    .addOption(
      new Option('--inspect-port <PORT>', 'the first of their ports; left out, 9229')
        .argParser(toPort)
        .implies({ inspect: true }),
    )
    .option('-v, --verbose', "also show each step of the start, and Sluice's own routine logs", false)
    .action(async (files: string[], options: DevOptions) => (await import('./dev.ts')).dev(files, options));

  program
    .command('plan')
    .description("check manifests offline and print each resource's starting configuration")
    .argument('<FILE...>', FILES_HELP)
    .addOption(outputOption())
    .action(async (files: string[], options: OutputOptions) =>
      (await import('./plan.ts')).plan(files, options),
    );

  readingCommand(program, 'status', 'show conditions, sizes and members').action(
    async (name: string | undefined, options: ReadOptions) =>
      (await import('./status.ts')).status(name, options),
  );
  readingCommand(program, 'ps', 'list the members of clusters')
    .option('-w, --workers', 'list their workers instead')
    .action(async (name: string | undefined, options: PsOptions) =>
      (await import('./ps.ts')).ps(name, options),
    );

  addLogsCommand(program);
  addClusterCommands(program);
  addBrokerCommands(program);
  addChoreCommands(program);
  addFailoverCommands(program);

  program
    .command('operator')
    .description('run the operator, as the Helm chart does')
    .requiredOption('--image <IMAGE>', 'the image for clusters that name none')
    .requiredOption(
      '--lease-namespace <NAMESPACE>',
      "where the operators' Lease is, and the operators themselves",
    )
    .option('--namespace <NAMESPACE>', 'serve only this one; may be repeated', collect)
    .option(
      '--concurrent-upgrades <COUNT>',
      'shards and RpcClusters that take a new image at once',
      toCount,
      1,
    )
    .addOption(
      new Option('--log-level <LEVEL>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .action(async (options: OperatorOptions) => (await import('./operator.ts')).runOperator(options));
  addExamples(program);
  return program;
}

function addLogsCommand(program: Command): void {
  clusterCommand(program, 'logs', "print the recent logs of a cluster's members, and follow them")
    .addOption(
      new Option('--level <LEVEL>', 'only lines of this level or above').choices(Object.keys(LEVELS)),
    )
    .option('--method <METHOD>', "only lines of this method's calls; may be repeated", collect)
    .option('--trace <TRACE>', 'only lines of this trace, given as its id or as a traceparent')
    .option('--member <MEMBER>', 'only lines of this member; may be repeated', collect)
    .option('--since <WHEN>', 'only lines from this moment on: a duration ago such as 10m, or a time')
    .option(
      '--tail <COUNT>',
      'how many earlier lines, or all; left out, 100, or all with --since or --trace',
      toLineCount,
    )
    .option('-f, --follow', 'go on printing lines as they come', true)
    .option('--no-follow', 'exit after the earlier lines')
    .addOption(outputOption())
    .action(async (name: string, options: LogsOptions) => (await import('./logs.ts')).logs(name, options));
}

function addClusterCommands(program: Command): void {
  clusterCommand(program, 'explain', 'say where the time of calls goes, why, and what to change')
    .option('--at <WHEN>', 'look back to this moment of the last hour: a duration ago such as 10m, or a time')
    .option('--since <WHEN>', 'show what happened from this moment on, until --at or now')
    .addOption(outputOption())
    .action(async (name: string, options: ExplainOptions) =>
      (await import('./explain.ts')).explain(name, options),
    );
  placedCommand(program, 'top', 'show the load of clusters, live')
    .argument('[NAME]', NAME_HELP)
    .option('--once', 'print one view and exit, as it does into a pipe')
    .action(async (name: string | undefined, options: TopOptions) =>
      (await import('./top.ts')).top(name, options),
    );
  clusterCommand(
    program,
    'profile',
    "save a CPU profile of an RpcCluster's workers, and print the hottest functions",
  )
    .addOption(new Option('--duration <DURATION>', 'how long to profile').default('10s').conflicts('heap'))
    .option('--heap', 'save a heap snapshot of the largest worker instead')
    .option('--member <MEMBER>', 'only the workers of this member')
    .option('--worker <WORKER>', 'only the worker of this name, as sluice ps --workers lists it')
    .option('--dir <DIR>', 'where the files go', '.')
    .option('--force', 'take a snapshot even if the pod may run out of memory')
    .addOption(outputOption())
    .action(async (name: string, options: ProfileOptions) =>
      (await import('./profile.ts')).profile(name, options),
    );
  clusterCommand(program, 'call', 'call a method of an RpcCluster, and print its result as JSON')
    .argument('<METHOD>', 'the method')
    .argument('[PARAMS]', 'a JSON object or array, or - for standard input')
    .option('--timeout <DURATION>', 'its deadline', '30s')
    .action(async (name: string, method: string, params: string | undefined, options: CallOptions) =>
      (await import('./call.ts')).call(name, method, params, options),
    );
  clusterCommand(
    program,
    'reload',
    "load an RpcCluster's module again in new workers, and keep the old ones if that fails",
  ).action(async (name: string, options: PlaceOptions) =>
    (await import('./reload.ts')).reload(name, options),
  );
  clusterCommand(
    program,
    'restart',
    "replace a cluster's members one at a time, a broker's master last",
  ).action(async (name: string, options: PlaceOptions) =>
    (await import('./restart.ts')).restart(name, options),
  );
  clusterCommand(program, 'resize', "pin sizes within the spec's ranges, in place of any earlier pins")
    .option('--handlers <COUNT>', 'handlers of the default executor', toCount)
    .option('--io-threads <COUNT>', 'IO threads', toCount)
    .option('--workers <COUNT>', 'shared workers', toCount)
    .addOption(
      new Option('--auto', 'give the sizes back to the tuner').conflicts([
        'handlers',
        'ioThreads',
        'workers',
      ]),
    )
    .action(async (name: string, options: ResizeOptions) =>
      (await import('./resize.ts')).resize(name, options),
    );
}

function addBrokerCommands(program: Command): void {
  messageCommand(program, 'send', 'send messages to a topic, and print where each was stored')
    .argument('<TOPIC>', 'the topic')
    .argument('[BODY]', 'left out or -, standard input')
    .option('--lines', 'send each line as a message')
    .addOption(
      new Option(
        '--messages',
        'each line is a message as tail -o json prints it; left out, the first line tells',
      ).conflicts('raw'),
    )
    .option('--raw', 'send the input as it is, even if it is what tail -o json prints')
    .option('--tag <TAG>', 'its tag')
    .option('--key <KEY>', 'a key to find it by; may be repeated', collect)
    .option('-p, --property <NAME=VALUE>', 'a property; may be repeated', collect)
    .option('--delay <DURATION>', 'deliver it after this long, such as 90s')
    .option('--queue <ID>', 'the queue; left out, any', toIndex)
    .option('--shard <SHARD>', 'the shard, by name or number; left out, any')
    .addOption(outputOption())
    .action(async (name: string, topic: string, body: string | undefined, options: SendOptions) =>
      (await import('./send.ts')).send(name, topic, body, options),
    );
  messageCommand(
    program,
    'tail',
    "print a topic's messages as they come, without taking them from any consumer",
  )
    .argument('<TOPIC>', 'the topic')
    .option(
      '--from <WHERE>',
      'first, end, a duration ago such as 10m, or a time such as 2030-01-31T09:00:00Z',
      'end',
    )
    .option('--tags <TAGS>', 'only those with one of these tags, such as "a || b"', '*')
    .option('--count <COUNT>', 'exit after this many', toCount)
    .option('--no-follow', 'exit at the end of the topic')
    .addOption(outputOption())
    .action(async (name: string, topic: string, options: TailOptions) =>
      (await import('./tail.ts')).tail(name, topic, options),
    );
  program
    .command('import')
    .description('print Topic and ConsumerGroup manifests for a RocketMQ cluster')
    .requiredOption('--from <HOST:PORT>', 'its name server')
    .option('--from-cluster <NAME>', 'its name, if that name server has several')
    .option('--cluster <NAME>', 'the BrokerCluster that the manifests name', 'events')
    .option('--tls', 'connect with TLS')
    .addHelpText('after', '\nIts keys are read from ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY.')
    .action(async (options: ImportOptions) => (await import('./import.ts')).importCluster(options));
}

function addChoreCommands(program: Command): void {
  messageCommand(program, 'find', 'find messages, and say what each consumer group has done with them')
    .argument('<TOPIC>', 'the topic')
    .option('--key <KEY>', 'those with this key, the newest first')
    .addOption(new Option('--id <ID>', 'the one with this id, as its producer was given it').conflicts('key'))
    .option('--since <WHEN>', 'those stored from this moment on: a duration ago such as 10m, or a time')
    .option('--until <WHEN>', 'those stored up to this moment')
    .option('--count <COUNT>', 'at most this many, or all', toLineCount, 100)
    .addOption(outputOption())
    .action(async (name: string, topic: string, options: FindOptions) =>
      (await import('./find.ts')).find(name, topic, options),
    );
  messageCommand(program, 'reset', 'move a consumer group back or forwards, whether it is running or not')
    .argument('<GROUP>', 'the consumer group')
    .requiredOption(
      '--to <WHERE>',
      'first, end, a duration ago such as 10m, or a time such as 2030-01-31T09:00:00Z',
    )
    .option('--topic <TOPIC>', 'only in this topic; left out, in all that it reads')
    .option('--dry-run', 'only count the messages that it would skip or read again')
    .option('-y, --yes', 'do not ask first')
    .addOption(outputOption())
    .action(async (name: string, group: string, options: ResetOptions) =>
      (await import('./reset.ts')).reset(name, group, options),
    );
  messageCommand(program, 'purge', "delete a topic's messages, or a group's dead letters")
    .argument('[TOPIC]', 'the topic, which keeps its settings and its groups')
    .option('--dead-letters <GROUP>', "this group's dead letters instead")
    .option('--dry-run', 'only count them')
    .option('-y, --yes', 'do not ask first')
    .addOption(outputOption())
    .action(async (name: string, topic: string | undefined, options: PurgeOptions) =>
      (await import('./purge.ts')).purge(name, topic, options),
    );
  messageCommand(program, 'redrive', "give a group's dead letters to that group again, each once")
    .argument('<GROUP>', 'the consumer group')
    .option('--id <ID>', 'only the one with this id; may be repeated', collect)
    .option('--key <KEY>', 'only those with this key; may be repeated', collect)
    .option('--tag <TAG>', 'only those with this tag; may be repeated', collect)
    .option(
      '--reason <REASON>',
      `only those with this reason, one of ${DEAD_LETTER_REASONS.join(', ')}; may be repeated`,
      collectReason,
    )
    .option('--error <TEXT>', 'only those whose error has this text in it')
    .option(
      '--since <WHEN>',
      'only those that failed from this moment on: a duration ago such as 10m, or a time',
    )
    .option('--until <WHEN>', 'only those that failed up to this moment')
    .option('--count <COUNT>', 'at most this many, the oldest of each shard first', toCount)
    .option('--dry-run', 'only count them, and list the first with why they failed')
    .addOption(outputOption())
    .action(async (name: string, group: string, options: RedriveOptions) =>
      (await import('./redrive.ts')).redrive(name, group, options),
    );
}

function addFailoverCommands(program: Command): void {
  const shardCommand = (name: string, description: string): Command =>
    clusterCommand(program, name, description).option(
      '--shard <SHARD>',
      'by name or number, if there are several',
    );
  shardCommand('switchover', 'move a master to another member, with no failed send')
    .option('--to <MEMBER>', 'left out, any member that is in sync')
    .action(async (name: string, options: SwitchoverOptions) =>
      (await import('./switchover.ts')).switchover(name, options),
    );
  shardCommand('promote', 'give a master to a shard that has no safe candidate')
    .option('--member <MEMBER>', 'left out, the one with the newest log')
    .option('--accept-data-loss', 'without it, only show what there is to choose from')
    .action(async (name: string, options: PromoteOptions) =>
      (await import('./promote.ts')).promote(name, options),
    );
  clusterCommand(program, 'replace', 'give a member whose volume is lost or damaged an empty one')
    .argument('<MEMBER>', 'the member')
    .option('-y, --yes', 'do not ask first')
    .option('--accept-data-loss', 'go on though no other in-sync member is in reach')
    .action(async (name: string, member: string, options: ReplaceOptions) =>
      (await import('./replace.ts')).replace(name, member, options),
    );
  shardCommand('drill', 'crash a master under numbered sends, and report the outage and any loss')
    .option('-y, --yes', 'do not ask first')
    .addOption(outputOption())
    .action(async (name: string, options: DrillOptions) => (await import('./drill.ts')).drill(name, options));
}

function messageCommand(program: Command, name: string, description: string): Command {
  return clusterCommand(program, name, description)
    .optionsGroup("With a user's own keys and rights:")
    .option('--user <NAME>', "a BrokerUser of the namespace, which gives the keys and the broker's address")
    .option(
      '--address <HOST:PORT>',
      'a client port of the broker; without --user, the keys are read from ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY',
    )
    .option('--tls', 'connect with TLS, as --user does by itself if the broker has it')
    .addOption(new Option('--tls-ca <FILE>', "trust this CA's certificate").implies({ tls: true }))
    .addOption(
      new Option('--tls-server-name <NAME>', 'expect this name in the certificate').implies({ tls: true }),
    )
    .optionsGroup('Options:');
}

function clusterCommand(program: Command, name: string, description: string): Command {
  return placedCommand(program, name, description).argument('<NAME>', 'a cluster, as NAME or KIND/NAME');
}

function readingCommand(program: Command, name: string, description: string): Command {
  return placedCommand(program, name, description)
    .argument('[NAME]', NAME_HELP)
    .addOption(outputOption())
    .addOption(new Option('-A, --all-namespaces', 'look in every namespace').conflicts('namespace'));
}

function placedCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .option('--data-dir <DIR>', 'ask the sluice dev that runs on DIR, not Kubernetes')
    .option('-n, --namespace <NAMESPACE>', "left out, the kubeconfig's, or every one of a sluice dev")
    .addOption(new Option('--context <CONTEXT>', 'a context of the kubeconfig').conflicts('dataDir'))
    .addOption(
      new Option('--kubeconfig <FILE>', 'left out, KUBECONFIG or ~/.kube/config').conflicts('dataDir'),
    );
}

function toCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

function toPort(text: string): number {
  if (!/^[1-9]\d{0,4}$/.test(text) || Number(text) > 65_000)
    throw new InvalidArgumentError('Give a port from 1 to 65000.');
  return Number(text);
}

function toIndex(text: string): number {
  return text === '0' ? 0 : toCount(text);
}

/** kubectl writes -1 for all. */
function toLineCount(text: string): number {
  if (text === 'all' || text === '-1') return Infinity;
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number, or all.');
  return Number(text);
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function collectReason(text: string, earlier?: string[]): string[] {
  const reason = DEAD_LETTER_REASONS.find((it) => it.toLowerCase() === text.toLowerCase());
  if (!reason) throw new InvalidArgumentError(`Give one of ${DEAD_LETTER_REASONS.join(', ')}.`);
  return collect(reason, earlier);
}

function outputOption(): Option {
  return new Option('-o, --output <FORMAT>', 'how to print')
    .choices(['text', 'json', 'yaml'])
    .default('text');
}
