// The functions of node:fs/promises that the store uses, on a simulated disk. Each is made of system calls.
import { constants } from 'node:fs';
import { type Disk, systemError } from './disk.ts';
import type { File } from './file.ts';

const BOOT_ID_PATH = '/proc/sys/kernel/random/boot_id';

/** A `look` reads only what the kernel has in memory. */
export type CallKind = 'look' | 'read' | 'change' | 'flush';

export interface Kernel {
  readonly disk: Disk;
  readonly bootId: string;
  /** `work` is told what share of a write to carry out, which is less than 1 if the process dies in the middle. */
  call<Result>(kind: CallKind, what: string, work: (share: number) => Result): Promise<Result>;
}

type Content = string | Uint8Array | Uint8Array[];

class Handle {
  readonly fd = 0;
  /** It was opened with O_DSYNC. */
  flushesWrites = false;
  readonly #kernel: Kernel;
  readonly #path: string;
  /** A folder has none. */
  readonly #file: File | undefined;
  readonly #open: Set<Handle>;
  readonly #calls = new Set<Promise<unknown>>();
  #position = 0;
  #isClosing = false;

  constructor(kernel: Kernel, path: string, file: File | undefined, open: Set<Handle>) {
    this.#kernel = kernel;
    this.#path = path;
    this.#file = file;
    this.#open = open.add(this);
    if (file) kernel.disk.refer(file, 1);
  }

  read(into: Uint8Array, at: number, length: number, position: number) {
    return this.readv([into.subarray(at, at + length)], position);
  }

  readv(pieces: readonly Uint8Array[], position: number) {
    return this.#call('read', 'read', () => {
      let bytesRead = 0;
      for (const piece of pieces) bytesRead += this.#file!.bytes.subarray(position + bytesRead).copy(piece);
      return { bytesRead };
    });
  }

  write(bytes: Uint8Array, at: number, length: number, position: number) {
    return this.writev([bytes.subarray(at, at + length)], position);
  }

  async writev(pieces: readonly Uint8Array[], position: number) {
    const written = await this.#call('change', 'write', (share) => {
      const bytes = pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
      const part = bytes.subarray(0, Math.floor(bytes.length * share));
      return { bytesWritten: this.#kernel.disk.write(this.#file!, position, part) };
    });
    if (this.flushesWrites) await this.sync();
    return written;
  }

  async writeFile(content: Content) {
    const pieces = typeof content === 'string' ? [Buffer.from(content)] : [content].flat();
    for (let rest of pieces) {
      while (rest.length > 0) {
        const { bytesWritten } = await this.writev([rest], this.#position);
        this.#position += bytesWritten;
        rest = rest.subarray(bytesWritten);
      }
    }
  }

  truncate(size = 0) {
    return this.#call('change', 'truncate', () => this.#kernel.disk.truncate(this.#file!, size));
  }

  sync() {
    const finish = this.#file?.beginFlush() ?? this.#kernel.disk.beginFolderFlush(this.#path);
    return this.#call('flush', 'flush', finish);
  }

  datasync() {
    return this.sync();
  }

  async close() {
    this.#isClosing = true;
    if (this.#calls.size > 0) await Promise.allSettled(this.#calls);
    this.release();
  }

  release() {
    if (this.#open.delete(this) && this.#file) this.#kernel.disk.refer(this.#file, -1);
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  #call<Result>(kind: CallKind, name: string, work: (share: number) => Result) {
    if (this.#isClosing) return Promise.reject(systemError('EBADF', this.#path));
    const call = this.#kernel.call(kind, `${name} ${this.#path}`, work);
    this.#calls.add(call);
    return call.finally(() => this.#calls.delete(call));
  }
}

export class FileCalls {
  readonly #kernel: Kernel;
  readonly #disk: Disk;
  readonly #open = new Set<Handle>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.#disk = kernel.disk;
  }

  get openHandles() {
    return this.#open.size;
  }

  /** The kernel does this when a process ends. */
  closeAll() {
    for (const handle of this.#open) handle.release();
  }

  open(path: string, flags: 'r' | 'r+' | 'w' | number) {
    const disk = this.#disk;
    return this.#kernel.call(flags === 'w' ? 'change' : 'look', `open ${path}`, () => {
      if (flags === 'w') disk.truncate(disk.find(path) ?? disk.create(path), 0);
      const file = disk.isFolder(path) ? undefined : disk.require(path);
      const handle = new Handle(this.#kernel, path, file, this.#open);
      handle.flushesWrites = typeof flags === 'number' && (flags & constants.O_DSYNC) !== 0;
      return handle;
    });
  }

  readFile(path: string, encoding?: BufferEncoding) {
    return this.#kernel.call('read', `read ${path}`, () => {
      const bytes = Buffer.from(path === BOOT_ID_PATH ? this.#kernel.bootId : this.#disk.require(path).bytes);
      return encoding ? bytes.toString(encoding) : bytes;
    });
  }

  async writeFile(path: string, content: Content, { flush = false } = {}) {
    await using handle = await this.open(path, 'w');
    await handle.writeFile(content);
    if (flush) await handle.sync();
  }

  async truncate(path: string, size = 0) {
    await using handle = await this.open(path, 'r+');
    await handle.truncate(size);
  }

  rename(from: string, to: string) {
    return this.#kernel.call('change', `rename ${from} to ${to}`, () => this.#disk.rename(from, to));
  }

  rm(path: string, { force = false } = {}) {
    return this.#kernel.call('change', `remove ${path}`, () => {
      if (!force || this.#disk.find(path)) this.#disk.remove(path);
    });
  }

  mkdir(path: string) {
    return this.#kernel.call('look', `make ${path}`, () => this.#disk.makeFolder(path));
  }

  readdir(path: string) {
    return this.#kernel.call('look', `list ${path}`, () => [...this.#disk.filesIn(path).keys()]);
  }

  stat(path: string) {
    return this.#kernel.call('look', `stat ${path}`, () => ({ size: this.#disk.require(path).size }));
  }

  statfs() {
    const disk = this.#disk;
    return this.#kernel.call('look', 'statfs', () => ({
      bsize: 1,
      bavail: disk.freeBytes,
      blocks: disk.capacityBytes,
    }));
  }
}
