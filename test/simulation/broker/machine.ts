// What outlives a member's process.
import { HEADER_BYTES, parseFileName } from '../../../runtime/broker/storage/log-files.ts';
import { Disk } from '../node/disk.ts';
import { DATA_FOLDER, type Hardware } from '../node/node-process.ts';
import type { Process } from './process.ts';

const LOG_FOLDER = `${DATA_FOLDER}/log`;

export class Machine implements Hardware {
  readonly name: string;
  disk: Disk;
  boots = 0;
  clockErrorMs = 0;
  stuckWrites: (() => void)[] | undefined;
  /** It is set from the start of the process, which may still be opening its store. */
  started: Process | undefined;

  constructor(name: string, diskBytes: number) {
    this.name = name;
    this.disk = new Disk(diskBytes);
  }

  get process() {
    return this.started?.member && this.started;
  }

  /** The files of the log's folder, in the order of the log. */
  get logFiles() {
    return [...this.disk.filesIn(LOG_FOLDER)]
      .flatMap(([name, { size, bytes }]) => {
        const file = parseFileName(name, size);
        return file
          ? [{ ...file, path: `${LOG_FOLDER}/${name}`, content: bytes.subarray(HEADER_BYTES) }]
          : [];
      })
      .sort((a, b) => a.start - b.start);
  }
}
