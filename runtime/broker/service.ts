import { BrokerWorkload } from '../control/pod-config.ts';
import { openMemberTls } from '../io/member-tls.ts';
import type { FrontEnd, FrontEndContext } from '../io/service.ts';
import { BrokerCore } from './core/broker-core.ts';
import type { MemberContext, MemberCore } from './core/member-core.ts';
import { planMemory } from './model/memory-plan.ts';
import type { Reply, Request } from './model/messages.ts';
import { createStalledCore } from './core/stalled-core.ts';
import { openServerTls } from '../io/server-tls.ts';
import { readSecret } from '../io/mounted-secret.ts';
import { delayCreditReturns } from './credit-returns.ts';
import { FrontEnds } from './front-ends.ts';
import { RemotingFrontEnd } from './remoting/front-end.ts';
import { Transport } from './remoting/transport.ts';
import { FolderInUseError } from './storage/folder-lock.ts';
import { CachedReader } from './store/cached-reader.ts';

/** Each IO thread may keep blocks of this share of the cache's size. */
const THREAD_CACHE_SHARE = 1 / 8;

export async function createFrontEnd(given: FrontEndContext<Request>): Promise<FrontEnd<Reply>> {
  const context = given.isBesideCore
    ? given
    : { ...given, submit: delayCreditReturns(given.submit.bind(given)) };
  const { config, log } = context;
  const { shardName, keysDir, serverTlsDir } = BrokerWorkload.parse(config.workload);
  const transport = new Transport(
    await openServerTls(serverTlsDir, log),
    await openMemberTls(config.tlsDir, log),
  );
  const keys = Object.fromEntries(await readSecret(keysDir));
  // On the core's own thread a copy from the log's tail costs less than a read.
  const reader = new CachedReader(
    context.isBesideCore ? 'BeforeTail' : 'Written',
    planMemory(context.limits.memoryBytes).cache * THREAD_CACHE_SHARE,
  );
  return new FrontEnds(
    context,
    new RemotingFrontEnd(context, shardName, keys, { transport, reader }),
    transport,
  );
}

export async function createCore(context: MemberContext): Promise<MemberCore> {
  const { workload, tlsDir } = context.config;
  const tls = await openMemberTls(tlsDir, context.log);
  try {
    return await BrokerCore.open(context, BrokerWorkload.parse(workload), tls);
  } catch (error) {
    // The other process may be on its way out, so this one ends and is started again.
    if (error instanceof FolderInUseError) throw error;
    return createStalledCore(context, error as Error);
  }
}
