import { EventEmitter } from 'node:events';
import { Session } from 'node:inspector/promises';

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
  /** This resolves if the thread ends. */
  readonly ended: Promise<void>;
  readonly #session = new Session();
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  /** Answers arrive outside the event loop, which must go on turning for their promises to settle. */
  readonly #pump = setInterval(() => undefined, 2);
  /** Only the main thread reaches other threads, so it relays for them. This is the id of its session with the thread. */
  readonly #relay: PromiseWithResolvers<string> | undefined;
  readonly #attached = new Set<string>();
  #lastId = 0;

  /** With no name, the link is to the main thread. */
  constructor(threadName: string | undefined) {
    super();
    const session = this.#session;
    const ended = Promise.withResolvers<void>();
    this.ended = ended.promise;
    session.connectToMainThread();
    if (threadName === undefined) {
      session.on('inspectorNotification', (message) => this.#receive(message));
      return;
    }
    const relay = (this.#relay = Promise.withResolvers());
    session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo } }) => {
      this.#attached.add(sessionId);
      if (workerInfo.title.endsWith(`] ${threadName}`)) relay.resolve(sessionId);
    });
    session.on('NodeWorker.detachedFromWorker', ({ params: { sessionId } }) => {
      void relay.promise.then((own) => own === sessionId && ended.resolve());
    });
    session.on('NodeWorker.receivedMessageFromWorker', ({ params }) =>
      this.#receive(JSON.parse(params.message) as Incoming),
    );
    void session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  }

  async call<Result>(method: string, params: object = {}): Promise<Result> {
    if (!this.#relay) return this.#session.post(method, params) as Promise<Result>;
    const [id, answer] = [++this.#lastId, Promise.withResolvers<unknown>()];
    this.#waiting.set(id, answer);
    const message = JSON.stringify({ id, method, params });
    const sent = this.#session.post('NodeWorker.sendMessageToWorker', {
      sessionId: await this.#relay.promise,
      message,
    });
    return (await Promise.all([answer.promise, sent]))[0] as Result;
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
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#relay) {
      // The main thread's sessions with other threads would outlast this one, and a paused thread would stay paused.
      await this.#session.post('NodeWorker.disable');
      for (const sessionId of this.#attached) await this.#session.post('NodeWorker.detach', { sessionId });
    }
    this.#session.disconnect();
    clearInterval(this.#pump);
  }

  #receive({ id = 0, result, error, method, params }: Incoming): void {
    if (method) return void this.emit(method, params);
    if (error) this.#waiting.get(id)?.reject(new Error(error.message));
    else this.#waiting.get(id)?.resolve(result);
    this.#waiting.delete(id);
  }
}
