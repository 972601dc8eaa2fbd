import { buffer } from 'node:stream/consumers';
import { parseExact, stringifyExact } from '../../runtime/control/exact-json.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import { readDurationMs } from './durations.ts';
import { Members } from './members.ts';
import { say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

export interface CallOptions extends PlaceOptions {
  readonly timeout: string;
}

interface Response {
  readonly result?: unknown;
  readonly error?: { readonly code: number; readonly message: string; readonly data?: unknown };
}

export async function call(
  name: string,
  method: string,
  params: string | undefined,
  options: CallOptions,
): Promise<void> {
  const timeoutMs = readDurationMs('--timeout', options.timeout);
  const paramsJson = checkParams(params === '-' ? await readInput() : (params ?? 'null'));
  const members = await Members.find(name, options, 'RpcCluster');
  const answer = await members.command(
    members.reachable()[0]!,
    { name: 'call', method, paramsJson, timeoutMs },
    timeoutMs,
  );
  const { result, error } = parseExact(answer as string) as Response;
  if (!error) return say(stringifyExact(result, { indent: 2 })!);
  const data = error.data === undefined ? '' : `\n${stringifyExact(error.data)}`;
  throw new UserError(`${method} failed with ${error.code}: ${error.message}${data}`);
}

async function readInput(): Promise<string> {
  const bytes = await buffer(process.stdin);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UserError('PARAMS: the input is not valid UTF-8, which JSON must be');
  }
}

function checkParams(json: string): string {
  try {
    if (typeof JSON.parse(json) === 'object') return json;
    throw new Error('it is a single value');
  } catch (error) {
    throw new UserError(`PARAMS must be a JSON object or array, such as '{"a": 1}': ${messageOf(error)}`);
  }
}
