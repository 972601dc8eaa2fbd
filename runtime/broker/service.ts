import { readFile } from 'node:fs/promises';
import type { SecureContextOptions } from 'node:tls';
import { join } from 'node:path';
import { BrokerWorkload, TLS_FILES } from '../control/pod-config.ts';
import type { Core, CoreContext, FrontEnd, FrontEndContext } from '../io/service.ts';
import { BrokerCore } from './core/broker-core.ts';
import type { Reply, Request } from './calls/messages.ts';
import { createStalledCore } from './core/stalled-core.ts';
import { openServerTls } from '../io/server-tls.ts';
import { readSecret } from '../io/mounted-secret.ts';
import { RemotingFrontEnd } from './remoting/front-end.ts';
import { Transport } from './remoting/transport.ts';
import { FolderInUseError } from './storage/folder-lock.ts';

export async function createFrontEnd(context: FrontEndContext<Request>): Promise<FrontEnd<Reply>> {
  const { config, log } = context;
  const { shardName, keysDir, serverTlsDir } = BrokerWorkload.parse(config.workload);
  const transport = new Transport(await openServerTls(serverTlsDir, log), await readMemberTls(config.tlsDir));
  return new RemotingFrontEnd(context, shardName, Object.fromEntries(await readSecret(keysDir)), transport);
}

export async function createCore(context: CoreContext<Reply>): Promise<Core<Request>> {
  const { workload, tlsDir } = context.config;
  const tls = await readMemberTls(tlsDir);
  try {
    return await BrokerCore.open(context, BrokerWorkload.parse(workload), tls);
  } catch (error) {
    // The other process may be on its way out, so this one ends and is started again.
    if (error instanceof FolderInUseError) throw error;
    return createStalledCore(context, error as Error);
  }
}

async function readMemberTls(folder: string): Promise<SecureContextOptions> {
  const [ca, cert, key] = await Promise.all(
    [TLS_FILES.ca, TLS_FILES.cert, TLS_FILES.key].map((name) => readFile(join(folder, name))),
  );
  return { ca, cert, key };
}
