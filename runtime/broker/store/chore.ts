/** A chore is upkeep that may be asked for at any time, and never runs twice at once. */
export abstract class Chore {
  protected isClosed = false;
  #running: Promise<void> | undefined;

  get isRunning(): boolean {
    return this.#running !== undefined;
  }

  /** Resolves when there is nothing more to do for now. */
  run(): Promise<void> {
    return (this.#running ??= this.runSteps().finally(() => (this.#running = undefined)));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.#running;
  }

  /** This must end soon after `isClosed` is set. */
  protected abstract runSteps(): Promise<void>;
}
