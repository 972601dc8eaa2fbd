import { EventEmitter } from 'node:events';
import { Session } from 'node:inspector';

interface Incoming {
  readonly id?: number;
  readonly result?: unknown;
  readonly error?: { readonly message: string };
  readonly method?: string;
  readonly params?: unknown;
}

/**
 * Speaks Chrome's DevTools protocol to another thread of this process, with no port. V8 interrupts that thread to
 * answer, so it answers in the middle of a loop. Each of the thread's notifications is emitted under its method's name.
 */
export class InspectorLink extends EventEmitter {
  readonly #session = new Session();
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  /** Answers arrive outside the event loop, which must go on turning for their promises to settle. */
  readonly #pump = setInterval(() => undefined, 2);
  /** Only the main thread reaches other threads, so it relays for them. */
  readonly #relay: Promise<string> | undefined;
  #lastId = 0;

  /** With no name, the link is to the main thread. */
  constructor(threadName: string | undefined) {
    super();
    const session = this.#session;
    session.connectToMainThread();
    if (threadName === undefined) {
      session.on('inspectorNotification', (message) => this.#receive(message));
      return;
    }
    this.#relay = new Promise((resolve) =>
      session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo } }) => {
        if (workerInfo.title.endsWith(`] ${threadName}`)) resolve(sessionId);
      }),
    );
    session.on('NodeWorker.receivedMessageFromWorker', ({ params }) =>
      this.#receive(JSON.parse(params.message) as Incoming),
    );
    session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  }

  async call<Result>(method: string, params: object = {}): Promise<Result> {
    const [id, answer] = [++this.#lastId, Promise.withResolvers<unknown>()];
    this.#waiting.set(id, answer);
    if (this.#relay) {
      const message = JSON.stringify({ id, method, params });
      this.#session.post('NodeWorker.sendMessageToWorker', { sessionId: await this.#relay, message });
    } else
      this.#session.post(method, params, (error, result) =>
        this.#receive({ id, result, error: error ?? undefined }),
      );
    return answer.promise as Promise<Result>;
  }

  /** Runs a function in the other thread. It sees only globals, and its argument and result must survive JSON. */
  async evaluate<Argument, Result>(run: (argument: Argument) => Result, argument: Argument): Promise<Result> {
    const expression = `(${String(run)})(${JSON.stringify(argument)})`;
    const { result, exceptionDetails } = await this.call<{
      result: { value: Result; description?: string };
      exceptionDetails?: object;
    }>('Runtime.evaluate', { expression, returnByValue: true });
    if (exceptionDetails) throw new Error(result.description?.split('\n', 1)[0]);
    return result.value;
  }

  /** A thread that was paused goes on, and a profile that was begun is dropped. */
  [Symbol.dispose](): void {
    clearInterval(this.#pump);
    this.#session.disconnect();
  }

  #receive({ id = 0, result, error, method, params }: Incoming): void {
    if (method) return void this.emit(method, params);
    if (error) this.#waiting.get(id)?.reject(new Error(error.message));
    else this.#waiting.get(id)?.resolve(result);
    this.#waiting.delete(id);
  }
}
