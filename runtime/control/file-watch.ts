import { unwatchFile, watchFile } from 'node:fs';

const POLL_MS = 200;

/**
 * Watches files by polling, since editors save by renaming and a missing file may appear. Changes that come together
 * count as one.
 */
export class FileWatch {
  readonly #files = new Set<string>();
  readonly #onChange: () => void;
  #debounce: NodeJS.Timeout | undefined;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  add(files: readonly string[]): void {
    for (const file of new Set(files).difference(this.#files)) {
      this.#files.add(file);
      watchFile(file, { interval: POLL_MS, persistent: false }, (now, before) => {
        if (now.mtimeMs === before.mtimeMs && now.ino === before.ino) return;
        clearTimeout(this.#debounce);
        this.#debounce = setTimeout(this.#onChange, POLL_MS / 2);
      });
    }
  }

  close(): void {
    clearTimeout(this.#debounce);
    for (const file of this.#files) unwatchFile(file);
  }
}
