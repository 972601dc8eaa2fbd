import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import { TransactionChecks } from '../features/transaction-checks.ts';
import { abandon, commit, endTransaction, findOpen, logCheck } from '../features/transactions.ts';
import type { OpenTransaction } from '../features/transactions.ts';
import type { Delivery, TransactionEnd } from '../model/client-calls.ts';
import type { ShardClock } from '../model/clock.ts';
import { copyMessage } from '../model/message-record.ts';
import type { Params } from '../model/messages.ts';
import { ABANDONED_TOPIC } from '../model/names.ts';
import type { PreparedMessage } from '../model/shard-state.ts';
import { isLost } from '../storage/repairs.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { BackgroundTask } from './background-task.ts';
import type { CallContext } from './call-context.ts';
import type { Clients } from './clients.ts';
import type { LogJournal } from './log-journal.ts';

const NO_CHECK: Delivery = { topic: '', records: new Uint8Array(), logOffsets: [] };

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean };
  readonly clock: ShardClock;
  readonly warn: (problem: Problem) => void;
}

/** Reads the message of an open transaction whenever a step of it needs that, and asks producers how theirs ended. */
export class Transactions {
  readonly #parts: Dependencies;
  readonly #clients: Clients;
  readonly #checks: TransactionChecks;
  readonly #task: BackgroundTask;

  constructor(parts: Dependencies, clients: Clients) {
    this.#parts = parts;
    this.#clients = clients;
    this.#checks = new TransactionChecks(parts.journal, parts.clock.monotonicMs());
    this.#task = new BackgroundTask(parts, 'checking transactions', () => this.#runRound());
  }

  async end(request: TransactionEnd, { access, connection }: CallContext): Promise<void> {
    const { journal, clock } = this.#parts;
    const outcome = endTransaction(journal, request, access);
    if (request.outcome === 'Unknown') return;
    // A deposed master may not have heard of the transaction, and an earlier end of it may not be acknowledged yet.
    if (outcome === 'Nothing') return journal.confirmed();
    if (outcome === 'ToCommit')
      await journal.move(
        () => this.#withMessage(request, (open) => commit(journal, open, clock.wallMs())),
        connection,
      );
    await journal.acknowledged();
  }

  /** Serves a gRPC producer, which asks for its checks. */
  takeCheck({ topics }: Params<'takeCheck'>, call: CallContext): Promise<Delivery> {
    const prepared = this.#checks.findDue(topics, call.access, this.#parts.clock.wallMs());
    return call.deliver('Read', async (admit) => {
      const check = prepared && admit(prepared.size) ? await this.#check(prepared) : undefined;
      return check ?? NO_CHECK;
    });
  }

  tick(): void {
    if (this.#checks.tick()) this.#task.request();
  }

  async #runRound(): Promise<void> {
    const { journal, replica, clock } = this.#parts;
    if (!replica.writable) return;
    const steps = this.#checks.planRound({
      now: clock.now(),
      provenAgeMs: (sinceMs) => clock.provenAgeMs(sinceMs),
      isCrowdedBy: (growth) => journal.budget.isCrowdedBy(growth),
      findProducer: this.#clients.producerFinder(),
    });
    const abandoned: OpenTransaction[] = [];
    try {
      for (const step of steps) {
        const { prepared } = step;
        if (step.kind === 'Check') {
          const check = await this.#check(prepared);
          if (check) step.producer.push({ kind: 'checkTransaction', id: prepared.id, prepared: check });
        } else {
          await this.#withMessage(prepared, (open) => {
            if (step.kind === 'Commit') commit(journal, open, clock.wallMs());
            else if (abandon(journal, open, clock.wallMs())) abandoned.push(open);
          });
        }
      }
    } finally {
      this.#warnOfAbandoned(abandoned);
    }
  }

  #check(planned: PreparedMessage): Promise<Delivery | undefined> {
    const { journal, clock } = this.#parts;
    return this.#withMessage(planned, (open) => logCheck(journal, open, planned.checks, clock.wallMs()));
  }

  #warnOfAbandoned(abandoned: readonly OpenTransaction[]): void {
    const culprits = abandoned.map(
      ({ prepared, topic }) =>
        `producer group ${prepared.producerGroup} never ended a transaction on ${topic}`,
    );
    for (const culprit of new Set(culprits))
      this.#parts.warn(toProblem('TransactionAbandoned', `${culprit}; its message is in ${ABANDONED_TOPIC}`));
  }

  /** Calls `use` if the transaction is still open after the read. */
  async #withMessage<Result>(
    { id }: { readonly id: number },
    use: (open: OpenTransaction) => Result,
  ): Promise<Result | undefined> {
    const { journal, store, warn } = this.#parts;
    const prepared = journal.state.preparedMessages.get(id);
    if (!prepared) return undefined;
    const [record] = await store.reader.read([prepared]).catch((error: unknown) => {
      if (!isLost(error)) throw error;
      warn(toProblem('MessageLost', `a transaction is rolled back: ${error.message}`));
      return [];
    });
    const open = findOpen(journal, id, record && copyMessage(record.bytes));
    return open && use(open);
  }
}
