import { join } from 'node:path';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { type Pod, type RpcPodOptions, startRpcPod } from './pod.ts';

const PROTO = `
syntax = "proto3";
package shop.v1;
import "google/protobuf/empty.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
service Shop {
  rpc Echo(Item) returns (Item);
  rpc Fail(Item) returns (Item);
  rpc Wait(Item) returns (Item);
  rpc Progress(google.protobuf.Empty) returns (Counts);
  rpc List(Item) returns (stream Item);
  rpc Sum(stream Item) returns (Item);
  rpc Chat(stream Item) returns (stream Item);
  rpc Tagged(Item) returns (stream Item);
  rpc Unwritten(Item) returns (Item);
}
enum Size { SMALL = 0; LARGE = 1; }
message Item {
  string item_name = 1;
  int64 big = 2;
  int32 count = 3;
  bytes blob = 4;
  Size size = 5;
  map<string, int32> stock = 6;
  map<int32, Item> by_shelf = 11;
  google.protobuf.Struct extra = 12;
  google.protobuf.Timestamp made = 7;
  optional int32 limit = 8;
  message Part { repeated Part parts = 1; }
  oneof source { string url = 9; Part part = 10; }
}
message Counts { int32 listed = 1; int32 summed = 2; repeated string events = 3; }`;

const SOURCE = `
import { existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { RpcError } from 'sluice-operator';
const counts = { listed: 0, summed: 0, events: [] };
const released = async (signal) => {
  while (!existsSync(import.meta.dirname + '/go')) await setTimeout(5, 0, { signal });
};

export function echo(item, { metadata, caller, setMetadata }) {
  setMetadata('seen', metadata['x-tenant'] + ' ' + caller.name);
  return item;
}
export function Fail({ count }) {
  throw count ? new RpcError(count, 'não há', { count }) : new Error('the password is hunter2');
}
export async function wait(item, { signal, deadline }) {
  counts.events.push(deadline ? 'waiting with a deadline' : 'waiting');
  signal.onabort = () => counts.events.push('aborted');
  await released(signal);
  return item;
}
export const progress = () => counts;
export async function* list({ count, blob, itemName }) {
  try {
    for (counts.listed = 0; counts.listed < count; counts.listed++) yield { count: counts.listed, blob };
    if (itemName === 'fail') throw new RpcError(9, 'ran out');
  } finally {
    counts.events.push('list ended');
  }
}
export async function sum(items, { metadata, signal }) {
  let count = 0;
  for await (const item of items) {
    count += item.count;
    counts.summed++;
    if (metadata.hold) await released(signal);
  }
  return { count };
}
export async function* tagged(_, { setMetadata }) {
  setMetadata('early', 'a');
  setMetadata('early', 'b');
  try {
    setMetadata('early', 'é');
  } catch ({ message }) {
    yield { itemName: message };
  }
  setMetadata('late', 'c');
}
export async function* chat(items) {
  for await (const { itemName } of items) yield { itemName: itemName.toUpperCase() };
}`;

export function startShop(options: RpcPodOptions = {}) {
  return startRpcPod(SOURCE, { ...options, files: { 'shop.proto': PROTO, ...options.files } });
}

export function connectShop(pod: Pod, channel = credentials.createInsecure(), options = {}) {
  const { shop } = loadPackageDefinition(
    loadSync(join(pod.dir, 'shop.proto'), { longs: String, enums: String }),
  );
  const client = new shop.v1.Shop(`localhost:${pod.ports.grpc}`, channel, {
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    ...options,
  });
  return Object.assign(client, { [Symbol.dispose]: () => client.close() });
}
