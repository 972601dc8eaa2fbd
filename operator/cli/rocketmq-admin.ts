import { messageOf, UserError } from '../platform/errors.ts';
import { type RemotingAccess, RemotingClient } from './remoting-client.ts';

const TIMEOUT_MS = 15_000;

/** Sends one request to a RocketMQ name server or broker, and parses its answer as JSON. */
export async function askRocketMq(address: string, code: number, access: RemotingAccess): Promise<unknown> {
  using client = new RemotingClient(address, access);
  try {
    const answer = await client.request(code, TIMEOUT_MS);
    if (answer.code !== 0) {
      const hint = access.secretKey
        ? ''
        : '; if it has access control, set ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY';
      throw new Error(`it answered ${answer.code}, ${JSON.stringify(answer.remark?.slice(0, 300))}${hint}`);
    }
    // RocketMQ writes a broker's id as a key without quotes, which is not valid JSON.
    return JSON.parse(
      answer.body
        .toString()
        .replaceAll(/("(?:[^"\\]|\\.)*")|(?<=[{,])(\d+)(?=:)/g, (all, text) => text ?? `"${all}"`),
    );
  } catch (error) {
    throw new UserError(`cannot read from RocketMQ at ${address}: ${messageOf(error)}`);
  }
}
