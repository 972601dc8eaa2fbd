// Producers, timers, transactions and consumers that go on through anything, and write down what they are told.
import { setTimeout } from 'node:timers/promises';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { type ClientKeys, RemotingClient, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { emptyHistory } from './history.ts';

export const TOPIC = 'orders';
export const QUEUES = 4;
const PAUSE_MS = 10;

export function startWorkload(address: string, credentials: ClientKeys) {
  const history = emptyHistory();
  const stopping = new AbortController();
  let serial = 0;

  async function keepDoing(step: (client: RemotingClient) => Promise<unknown>) {
    while (!stopping.signal.aborted) {
      try {
        using client = await RemotingClient.connect(address, { credentials, timeoutMs: 3000 });
        while (!stopping.signal.aborted) await Promise.all([step(client), setTimeout(PAUSE_MS)]);
      } catch {
        await setTimeout(PAUSE_MS);
      }
    }
  }

  async function sendPlain(client: RemotingClient) {
    const [body, queueId] = [`message ${++serial}`, serial % QUEUES];
    const { code, fields } = await client.send(TOPIC, queueId, body);
    if (code === 0) history.acknowledged.set(body, { queueId, queueOffset: Number(fields.queueOffset) });
  }

  async function sendTimer(client: RemotingClient) {
    const dueMs = Date.now() + 500 + (++serial % 2000);
    const body = `timer ${serial}@${dueMs}`;
    const { code } = await client.send(TOPIC, 0, body, { i: toProperties({ TIMER_DELIVER_MS: dueMs }) });
    if (code === 0) history.promised.add(body);
  }

  async function transact(client: RemotingClient) {
    const [body, commits] = [`transaction ${++serial}`, serial % 2 === 0];
    const half = await client.send(TOPIC, 1, body, { i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }) });
    if (!commits) history.rolledBack.add(body);
    if (half.code !== 0) return;
    const end = {
      producerGroup: 'tills',
      commitLogOffset: logOffsetOf(half),
      commitOrRollback: commits ? 8 : 12,
    };
    if ((await client.request(RequestCode.endTransaction, end)).code === 0 && commits)
      history.promised.add(body);
  }

  /** It asks for its offset before every pull, as if it had just started. */
  function consumer(queueId: number) {
    let committed = 0;
    return async (client: RemotingClient) => {
      const answer = await client.offset(RequestCode.queryOffset, TOPIC, queueId, {
        consumerGroup: 'readers',
      });
      if (Number.isNaN(answer)) return;
      history.offsets.push({ answer, atLeast: committed });
      const { messages, nextOffset } = await client.pull(TOPIC, queueId, answer, { maxMsgNums: 1024 });
      for (const { body, queueOffset } of messages)
        history.consumed.push({ body: String(body), queueId, queueOffset });
      if (messages.length > 0 && (await client.commit('readers', TOPIC, queueId, nextOffset)).code === 0)
        committed = Math.max(committed, nextOffset);
    };
  }

  const sendSome = (client: RemotingClient) =>
    Promise.all(Array.from({ length: 4 }, () => sendPlain(client)));
  const running = [sendSome, sendSome, sendTimer, transact, consumer(0), consumer(1)].map(keepDoing);
  return { history, stop: () => (stopping.abort(), Promise.all(running)) };
}
