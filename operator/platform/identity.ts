import { createHash } from 'node:crypto';
import type { ResourceIdentity, ResourceKey } from './platform.ts';

export function keyOf({ kind, metadata: { namespace, name } }: ResourceIdentity): ResourceKey {
  return { kind, namespace, name };
}

export function keyText({ kind, namespace, name }: ResourceKey): string {
  return `${kind}/${namespace}/${name}`;
}

export function idOf(resource: ResourceIdentity): string {
  return keyText(keyOf(resource));
}

/** Returns a short hash of a JSON value, which fits a label or the end of an object's name. */
export function digest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 10);
}

/** Names a group's members as a StatefulSet does. The local platform uses the same names. */
export function memberNames(group: string, replicas: number): string[] {
  return Array.from({ length: replicas }, (_, ordinal) => `${group}-${ordinal}`);
}

/** Returns the number of a member in its group, or of a shard in its cluster. */
export function ordinalOf(name: string): number {
  return Number(name.slice(name.lastIndexOf('-') + 1));
}

export function groupOfMember(member: string): string {
  return member.replace(/-\d+$/, '');
}

/** Returns the name of a shard's Service for clients outside Kubernetes. */
export function externalName(shard: string): string {
  return `${shard}-external`;
}

/** Java clients before 4.5 send to the "VIP channel", two below the port that a route gives. */
export function vipPortOf(remotingPort: number): number {
  return remotingPort - 2;
}

export function hostAndPort(host: string, port: number | undefined): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
