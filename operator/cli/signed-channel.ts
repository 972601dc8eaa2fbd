import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import type { MessageCommand } from '../../runtime/control/message-commands.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import type { ShardChannel } from './broker.ts';
import { type RemotingAccess, RemotingClient } from './remoting-client.ts';

const ANSWER_TIMEOUT_MS = 60_000;

/** Carries a user's commands over a broker's client port. Any member takes them, for any shard. */
export class SignedChannel implements ShardChannel {
  readonly #address: string;
  readonly #access: RemotingAccess;
  readonly #shard: string | undefined;
  readonly #hint: string;
  #client: RemotingClient;

  /** `hint` is added to the error if the broker cannot be reached. */
  constructor(address: string, access: RemotingAccess, shard: string | undefined, hint = '') {
    this.#address = address;
    this.#access = access;
    this.#shard = shard;
    this.#hint = hint;
    this.#client = new RemotingClient(address, access);
  }

  async command(command: MessageCommand): Promise<unknown> {
    // The broker closes a connection that is idle, as one is while its user thinks about a question.
    if (this.#client.isClosed) this.#client = new RemotingClient(this.#address, this.#access);
    const fields = this.#shard === undefined ? undefined : { shard: this.#shard };
    const { code, remark, body } = await this.#client
      .request(RequestCode.command, ANSWER_TIMEOUT_MS, fields, Buffer.from(JSON.stringify(command)))
      .catch((error: unknown) => {
        throw new UserError(`${this.#address}: ${messageOf(error).trim()}${this.#hint}`);
      });
    if (code === ResponseCode.success) return JSON.parse(body.toString());
    if (code === ResponseCode.notSupported && command.name === 'shards')
      throw new UserError(`${this.#address} takes no signed commands: it is not Sluice, or runs release 0.1`);
    const needsKeys = code === ResponseCode.noPermission && !this.#access.secretKey;
    const hint = needsKeys ? '; give --user, or set ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY' : '';
    throw new UserError(`${this.#shard ?? this.#address}: ${remark ?? `it answered ${code}`}${hint}`);
  }

  [Symbol.dispose](): void {
    this.#client[Symbol.dispose]();
  }
}
