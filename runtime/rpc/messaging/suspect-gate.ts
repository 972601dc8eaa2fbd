/** A suspect that has run this long without ending the pod holds up no further messages. */
export const MAX_ALONE_MS = 10_000;

/**
 * Lets a pod have one suspect at a time. A suspect is a message on its last try whose previous try got no answer, as
 * when its pod was killed. A message that kills the pod spends a try of all that the pod holds, so a second suspect
 * must not even wait here.
 */
export class SuspectGate {
  #opened: Promise<void> | undefined;

  /** Handles the suspect, or gives it back if the pod has another. It resolves when the pod may take the next one. */
  async pass(suspect: { handle(): Promise<void>; giveBack(): Promise<void> }): Promise<void> {
    if (this.#opened) {
      await Promise.all([this.#opened, suspect.giveBack()]);
      return;
    }
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, MAX_ALONE_MS);
    this.#opened = promise;
    void suspect.handle().finally(resolve);
    await promise;
    clearTimeout(timer);
    this.#opened = undefined;
  }
}
