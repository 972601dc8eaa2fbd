// The names follow OpenTelemetry's semantic conventions for HTTP, RPC and messaging.
import { type Attributes, SpanKind } from '@opentelemetry/api';
import type { Failure } from '../model/failures.ts';
import { readTarget } from '../model/http-text.ts';
import type { CallSource } from '../model/messages.ts';
import { grpcStatusName, grpcStatusOf } from '../model/statuses.ts';

export interface SpanFacts {
  readonly name: string;
  readonly kind: SpanKind;
  readonly attributes: Attributes;
}

/** `request` is the text of the HTTP request, if the call has one. */
export function describeCall(method: string, origin: CallSource, request: string | undefined): SpanFacts {
  const { message, grpcPath, isHttp, address } = origin;
  const attributes: Attributes = { 'sluice.method': method };
  if (message) {
    Object.assign(attributes, describeTopic('process', message.topic), {
      'messaging.message.id': message.id,
      'messaging.rocketmq.message.tag': message.tag,
      'messaging.rocketmq.message.keys': [...message.keys],
      'sluice.message.attempt': message.attempt,
    });
    return { name: `process ${message.topic}`, kind: SpanKind.CONSUMER, attributes };
  }
  attributes['client.address'] = address;
  let name = grpcPath?.slice(1) ?? method;
  if (!isHttp) {
    attributes['rpc.system.name'] = grpcPath ? 'grpc' : 'jsonrpc';
    attributes['rpc.method'] = name;
  } else if (request) {
    const { verb, url } = readTarget(request);
    attributes['http.request.method'] = verb;
    // A query may hold secrets.
    attributes['url.path'] = url.split('?', 1)[0];
    if (method.startsWith(`${verb} /`)) attributes['http.route'] = method.slice(verb.length + 1);
    else if (method.includes(' ')) name = verb;
  }
  return { name, kind: SpanKind.SERVER, attributes };
}

export function describeEnd(
  { message, grpcPath, isHttp }: CallSource,
  status: number,
  failure?: Failure,
): Attributes {
  if (message) return {};
  if (isHttp) return { 'http.response.status_code': status };
  if (grpcPath)
    return { 'rpc.response.status_code': grpcStatusName(failure ? grpcStatusOf(failure.code) : 0) };
  return failure ? { 'rpc.response.status_code': String(failure.code) } : {};
}

export function describeTopic(operation: 'send' | 'process', topic: string): Attributes {
  return {
    'messaging.system': 'rocketmq',
    'messaging.operation.type': operation,
    'messaging.operation.name': operation,
    'messaging.destination.name': topic,
  };
}
