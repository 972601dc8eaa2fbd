import { readFile } from 'node:fs/promises';
import type { ConnectionOptions } from 'node:tls';
import { z } from 'zod';
import { trusting } from '../../runtime/control/trust.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import { Broker } from './broker.ts';
import type { UserAccess } from './broker-user.ts';
import { keysFromEnvironment } from './remoting-client.ts';
import type { PlaceOptions } from './resources.ts';
import { SignedChannel } from './signed-channel.ts';

export interface BrokerOptions extends PlaceOptions {
  readonly user?: string;
  readonly address?: string;
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsServerName?: string;
}

/** With `--user` or `--address` commands are signed and go to a client port. Otherwise they take the control channel. */
export function reachBroker(name: string, options: BrokerOptions): Promise<Broker> {
  if (options.user !== undefined || options.address !== undefined) return asUser(name, options);
  if (options.tls) throw new UserError('the TLS options go with --address or --user');
  return asOperator(name, options);
}

async function asOperator(name: string, options: PlaceOptions): Promise<Broker> {
  const { Members } = await import('./members.ts');
  const members = await Members.find(name, options, 'BrokerCluster');
  const dialled = new Set<string>();
  if (members.shards.length === 0) throw new UserError(`${name} has no shards yet; sluice status says why`);
  return new Broker(
    members.shards.map((shard) => shard.name),
    async (shard) => {
      if (dialled.has(shard)) await members.refresh();
      dialled.add(shard);
      return members.connect(members.masterOf(shard));
    },
  );
}

async function asUser(reference: string, options: BrokerOptions): Promise<Broker> {
  const name = reference.slice(reference.indexOf('/') + 1);
  const user: Partial<UserAccess> =
    options.user === undefined
      ? {}
      : await (await import('./broker-user.ts')).readUser(options.user, name, options);
  const address = options.address ?? user.address!;
  const access = { ...(user.keys ?? keysFromEnvironment()), tls: await readTls(options, user.tls) };
  const hint =
    options.address === undefined ? '; if that address is out of reach from here, give --address' : '';
  using first = new SignedChannel(address, access, undefined, hint);
  const shards = z.array(z.string()).parse(await first.command({ name: 'shards' }));
  // A port-forward that is left over from another cluster must not take a purge.
  if (!shards.every((shard) => shard.replace(/-broker-\d+$/, '') === name))
    throw new UserError(`${address} is not the BrokerCluster "${name}": its shards are ${shards.join(', ')}`);
  return new Broker(shards, async (shard) => new SignedChannel(address, access, shard));
}

async function readTls(
  { tls, tlsCa, tlsServerName }: BrokerOptions,
  ofUser: UserAccess['tls'],
): Promise<ConnectionOptions | undefined> {
  if (ofUser && tlsCa === undefined && tlsServerName === undefined) return trusting(ofUser);
  if (!tls) return undefined;
  const ca =
    tlsCa &&
    (await readFile(tlsCa).catch((error: unknown) => {
      throw new UserError(`--tls-ca: ${messageOf(error)}`);
    }));
  return { ca, servername: tlsServerName };
}
