import { hash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Logger } from 'pino';
import { followSecret } from '../../io/mounted-secret.ts';
import type { CallSource } from '../model/messages.ts';

const BEARER = /^Bearer +(\S.*)$/i;
const FLOW_HEADER = 'sluice-caller';
const MAX_FLOW_LENGTH = 100;

export const NO_TOKEN = 'send a token from the Secret of spec.auth, as "Authorization: Bearer TOKEN"';

/** This says how a request came. */
export type Way = Pick<CallSource, 'address' | 'grpcPath' | 'isOwnClient' | 'isHttp' | 'socket'>;

/** Tells who a request is from. */
export class Callers {
  /** This is called when the tokens have changed. */
  onChange: (() => void) | undefined;
  /**
   * Callers' names are keyed by the digest of their token, so that the time of a lookup reveals nothing. This is
   * undefined if anyone may call.
   */
  #names: Map<string, string> | undefined;

  static async open(tokensDir: string | undefined, log: Logger): Promise<Callers> {
    const callers = new Callers();
    if (tokensDir === undefined) return callers;
    await followSecret(tokensDir, log, (tokens) => {
      callers.#names = new Map(tokens.entries().map(([name, token]) => [hash('sha256', token), name]));
      callers.onChange?.();
    });
    return callers;
  }

  admits(headers: IncomingHttpHeaders): boolean {
    return !this.#names || this.#nameOf(headers) !== undefined;
  }

  /**
   * Returns who a request is from, or undefined if it needs a token and has no valid one. It reuses the connection's
   * `last` result if that is the same.
   */
  identify(
    headers: IncomingHttpHeaders,
    way: Way,
    last?: CallSource,
    needsToken = true,
  ): CallSource | undefined {
    const name = this.#nameOf(headers);
    if (this.#names && name === undefined && needsToken) return undefined;
    const { address, grpcPath, isOwnClient, isHttp, socket } = way;
    const metadataJson = socket
      ? ''
      : JSON.stringify(name === undefined ? headers : { ...headers, authorization: undefined });
    const flow = headers[FLOW_HEADER]?.toString().slice(0, MAX_FLOW_LENGTH);
    const isSame = last?.metadataJson === metadataJson && last.name === name && last.flow === flow;
    if (isSame && last.grpcPath === grpcPath && last.isHttp === isHttp) return last;
    return { address, name, metadataJson, flow, grpcPath, isOwnClient, isHttp, socket };
  }

  #nameOf({ authorization = '' }: IncomingHttpHeaders): string | undefined {
    const token = this.#names && BEARER.exec(authorization)?.[1];
    return token ? this.#names?.get(hash('sha256', token)) : undefined;
  }
}
