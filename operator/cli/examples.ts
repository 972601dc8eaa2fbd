import type { Command } from 'commander';

/** These are the example arguments of each command, as they follow `sluice COMMAND`. */
const EXAMPLES: Readonly<Record<string, readonly string[]>> = {
  dev: ['examples/', 'service.yaml --inspect', 'service.yaml --data-dir /var/tmp/sluice --ephemeral-ports'],
  plan: ['examples/', '- -o json < service.yaml'],
  status: ['-A', 'brokercluster/events -o yaml', '--data-dir .sluice'],
  ps: ['hello --workers'],
  explain: ['hello -n shop', 'hello --at 10m', 'hello --since 14:05'],
  profile: ['hello --duration 30s', 'hello --heap --member hello-rpc-0 --dir /tmp'],
  top: ['', 'events --once'],
  logs: [
    'hello',
    'hello --level warn --method add --since 1h --no-follow',
    'hello --trace 4bf92f3577b34da6a3ce929d0e0e4736 -o json',
  ],
  call: [`hello add '{"a": 2, "b": 3}'`, 'hello slow - --timeout 2s < params.json'],
  reload: ['hello'],
  restart: ['events --context staging'],
  resize: ['hello --handlers 200', 'hello --auto'],
  send: [
    `events orders '{"id": 7}' --tag paid --delay 90s`,
    'events orders --lines < orders.jsonl',
    'events orders --user shop < saved-by-tail.jsonl',
  ],
  tail: [
    'events orders',
    'events orders --from 10m --tags paid --no-follow -o json',
    'events orders --address localhost:9876',
  ],
  import: ['--from rocketmq.example.com:9876 --cluster events > topics.yaml'],
  find: [
    'events orders --key order-7',
    'events orders --since 14:00 --until 14:05 -o json',
    'events %DLQ%billing --since 1d --user billing',
  ],
  reset: ['events billing --to 2h --dry-run', 'events billing --topic orders --to end --user billing'],
  purge: ['events orders --dry-run', 'events --dead-letters billing --yes'],
  redrive: [
    'events billing --dry-run',
    'events billing --key order-7',
    'events billing --reason Threw --error ECONNREFUSED --since 2h',
  ],
  switchover: ['events --to events-broker-0-2'],
  promote: ['events', 'events --member events-broker-0-1 --accept-data-loss'],
  replace: ['events events-broker-0-2'],
  drill: ['events --yes'],
  operator: ['--image registry.example.com/sluice:0.1.0 --lease-namespace sluice-system'],
};

export function addExamples(program: Command): void {
  const describe = (name: string, examples: readonly string[]): string[] =>
    examples.map((rest) => `  sluice ${name} ${rest}`.trimEnd());
  const help = (lines: string[]): string => ['', 'Examples:', ...lines].join('\n');
  for (const command of program.commands)
    command.addHelpText('after', help(describe(command.name(), EXAMPLES[command.name()]!)));
  const first = ['dev', 'status', 'call'].flatMap((name) => describe(name, EXAMPLES[name]!.slice(0, 1)));
  program.addHelpText('after', help(first));
}
