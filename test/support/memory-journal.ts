// The real journal, state and budget of one master, over a log that only remembers its records.
import { LogJournal } from '../../runtime/broker/master/log-journal.ts';
import { copyMessage } from '../../runtime/broker/model/message-record.ts';
import { ENVELOPE_BYTES, RecordType, sealRecord } from '../../runtime/broker/model/record.ts';
import { emptyState } from '../../runtime/broker/model/shard-state.ts';
import { toProperties } from './remoting-client.ts';

export function messageWith(body: string, properties = {}) {
  const facts = { flag: 0, systemFlag: 0, bornAtMs: 0, bornHost: new Uint8Array(8), reconsumeTimes: 0 };
  return { ...facts, body: Buffer.from(body), properties: toProperties(properties) };
}

export function memoryJournal(wallMs: () => number, stateBytes = 1_000_000) {
  const records = new Map<number, Buffer>();
  const log = {
    end: 0,
    append(type, payloadBytes, fill) {
      const record = Buffer.alloc(ENVELOPE_BYTES + payloadBytes);
      fill(record);
      sealRecord(record, log.end, 1, type);
      records.set(log.end, record);
      log.end += record.length;
      return record;
    },
    appendText: (type, text) =>
      log.append(type, Buffer.byteLength(text), (it) => it.write(text, ENVELOPE_BYTES)),
    startSegment: (facts) => log.appendText(RecordType.segment, JSON.stringify(facts)),
  };
  const volume = { usedBytes: 0, freeBytes: 2 ** 40, volume: { reserveBytes: 0 }, indexes: { owedBytes: 0 } };
  const journal = new LogJournal({
    store: { ...volume, state: emptyState(), log, isIndexFull: () => false },
    clock: { wallMs },
    memory: { state: stateBytes },
    settings: () => ({ shards: [], auth: { users: [] }, storage: { sizeBytes: 2 ** 40 } }),
  } as never);
  return { journal, messageAt: (offset: number) => copyMessage(records.get(offset)!) };
}
