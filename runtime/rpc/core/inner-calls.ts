import type { Command } from '../../control/messages.ts';
import type { Outcome } from '../failures.ts';
import { encodeResponse } from '../front/json-rpc.ts';
import type { CallRequest, Origin } from '../messages.ts';
import type { Connection } from './rpc-call.ts';

type Submit = (from: Connection, request: CallRequest) => void;

const ORIGIN = { metadataJson: '{}', flow: undefined, grpcPath: undefined, wantsTimes: false };

/** Makes the call of `sluice call`, and resolves to the text of its JSON-RPC response. */
export async function callAsOperator(
  { method, paramsJson, timeoutMs }: Extract<Command, { name: 'call' }>,
  submit: Submit,
): Promise<string> {
  const body = `{"params":${paramsJson}}`;
  const origin = { ...ORIGIN, address: 'control', name: 'sluice call' };
  return encodeResponse(
    '1',
    await callInside(submit, ['call', 0, 0, method, body, Buffer.byteLength(body), origin, timeoutMs]),
  );
}

export function callForMessage(
  method: string,
  message: Origin['message'],
  body: Buffer,
  submit: Submit,
): Promise<Outcome> {
  const origin = { ...ORIGIN, address: 'broker', name: undefined, message };
  return callInside(submit, ['call', 0, 0, method, body.toString('latin1'), body.length, origin, 0]);
}

function callInside(submit: Submit, request: CallRequest): Promise<Outcome> {
  return new Promise((resolve) =>
    submit({ key: -1, id: 0, calls: [], reply: (reply) => 'type' in reply || resolve(reply[2]) }, request),
  );
}
