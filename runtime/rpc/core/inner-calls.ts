import type { Command } from '../../control/messages.ts';
import type { Outcome } from '../model/failures.ts';
import { encodeResponse } from '../front/json-rpc.ts';
import type { CallRequest } from '../model/messages.ts';
import type { Connection, RpcCall } from './rpc-call.ts';

/** Returns the call, unless it was answered without reaching the scheduler. */
export type Submit = (from: Connection, request: CallRequest) => RpcCall | undefined;

export const INNER_ORIGIN = { metadataJson: '{}', flow: undefined, grpcPath: undefined, isOwnClient: false };

/** Makes the call of `sluice call`, and resolves to the text of its JSON-RPC response. */
export async function callAsOperator(
  { method, paramsJson, timeoutMs }: Extract<Command, { name: 'call' }>,
  submit: Submit,
): Promise<string> {
  const body = `{"params":${paramsJson}}`;
  const origin = { ...INNER_ORIGIN, address: 'control', name: 'sluice call' };
  return encodeResponse(
    '1',
    await callInside(submit, ['call', 0, 0, method, body, Buffer.byteLength(body), origin, timeoutMs])
      .outcome,
  );
}

/** Makes a call that comes from the pod itself, and not over a client's connection. */
export function callInside(
  submit: Submit,
  request: CallRequest,
): { call: RpcCall | undefined; outcome: Promise<Outcome> } {
  const { promise, resolve } = Promise.withResolvers<Outcome>();
  const from: Connection = {
    key: -1,
    id: 0,
    calls: [],
    reply: (reply) => 'type' in reply || resolve(reply[2]),
  };
  return { call: submit(from, request), outcome: promise };
}
