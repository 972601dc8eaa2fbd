// A file system in memory that can fill up, and that keeps through a power cut only what POSIX promises.
import { basename, dirname } from 'node:path';
import type { Random } from '../random.ts';
import { File, roundToSectors } from './file.ts';

/** It gives each name a file, or takes the name away. A power cut keeps all of it or none. */
type Relink = readonly (readonly [name: string, file: File | undefined])[];

interface Folder {
  files: Map<string, File>;
  readonly flushed: Map<string, File>;
  readonly unflushed: Relink[];
}

export function systemError(code: string, path: string) {
  return Object.assign(new Error(`${code}: ${path}`), { code });
}

export class Disk {
  capacityBytes: number;
  /** Something other than the program under test has taken this much. */
  foreignBytes = 0;
  /** Files that are deleted and still open count too. */
  usedBytes = 0;
  readonly #folders = new Map<string, Folder>();

  constructor(capacityBytes: number) {
    this.capacityBytes = capacityBytes;
  }

  get freeBytes() {
    return Math.max(0, this.capacityBytes - this.foreignBytes - this.usedBytes);
  }

  /** Lets other data take all the free room, or nearly all. */
  fill(random: Random) {
    this.foreignBytes = Math.max(0, this.freeBytes - random.pick([0, 0, 2048, 20_480]));
  }

  makeFolder(path: string) {
    this.#folders.getOrInsertComputed(path, () => ({ files: new Map(), flushed: new Map(), unflushed: [] }));
  }

  isFolder(path: string) {
    return this.#folders.has(path);
  }

  filesIn(path: string): ReadonlyMap<string, File> {
    return this.#folders.get(path)?.files ?? new Map();
  }

  pathsIn(folder: string) {
    return [...this.filesIn(folder).keys()].map((name) => `${folder}/${name}`);
  }

  find(path: string) {
    return this.filesIn(dirname(path)).get(basename(path));
  }

  require(path: string) {
    const file = this.find(path);
    if (!file) throw systemError('ENOENT', path);
    return file;
  }

  create(path: string) {
    if (this.freeBytes === 0) throw systemError('ENOSPC', path);
    const file = new File();
    this.#relink(dirname(path), [[basename(path), file]]);
    return file;
  }

  /** Both paths are in one folder. */
  rename(from: string, to: string) {
    this.#relink(dirname(to), [
      [basename(to), this.require(from)],
      [basename(from), undefined],
    ]);
  }

  remove(path: string) {
    this.require(path);
    this.#relink(dirname(path), [[basename(path), undefined]]);
  }

  /** Removes a file for good. */
  lose(path: string) {
    this.remove(path);
    this.beginFolderFlush(dirname(path))();
  }

  /** Writes as much as there is room for, and returns how much that was. It throws if there is room for nothing. */
  write(file: File, position: number, bytes: Uint8Array) {
    const length = Math.min(bytes.length, roundToSectors(file.size) + this.freeBytes - position);
    if (length <= 0 && bytes.length > 0) throw systemError('ENOSPC', 'write');
    this.#change(file, () => file.write(position, bytes.subarray(0, length)));
    return length;
  }

  truncate(file: File, size: number) {
    this.#change(file, () => file.truncate(size));
  }

  refer(file: File, change: 1 | -1) {
    this.#change(file, () => (file.references += change));
  }

  /** Returns the end of a flush, which covers only the changes of names from before it began. */
  beginFolderFlush(path: string) {
    const { flushed, unflushed } = this.#folders.get(path)!;
    const last = unflushed.at(-1);
    return () => {
      for (const relink of unflushed.splice(0, unflushed.indexOf(last!) + 1)) apply(relink, flushed);
    };
  }

  /** Any of the unflushed changes of names may survive, whatever their order was. Nothing may be open. */
  losePower(random: Random) {
    this.usedBytes = 0;
    for (const folder of this.#folders.values()) {
      for (const relink of folder.unflushed.splice(0)) if (random.chance(0.5)) apply(relink, folder.flushed);
      folder.files = new Map(folder.flushed);
      for (const file of new Set(folder.files.values())) {
        file.losePower(random);
        file.references = 0;
      }
      for (const file of folder.files.values()) this.refer(file, 1);
    }
  }

  #relink(path: string, relink: Relink) {
    const folder = this.#folders.get(path);
    if (!folder) throw systemError('ENOENT', path);
    for (const [name, file] of relink) {
      const old = folder.files.get(name);
      if (file) this.refer(file, 1);
      if (old) this.refer(old, -1);
    }
    apply(relink, folder.files);
    folder.unflushed.push(relink);
  }

  #change(file: File, change: () => unknown) {
    const before = spaceOf(file);
    change();
    this.usedBytes += spaceOf(file) - before;
  }
}

function spaceOf({ references, size }: File) {
  return references > 0 ? roundToSectors(size) : 0;
}

function apply(relink: Relink, files: Map<string, File>) {
  for (const [name, file] of relink) {
    if (file) files.set(name, file);
    else files.delete(name);
  }
}
