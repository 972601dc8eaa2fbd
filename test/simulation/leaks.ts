// Checks that a store at rest takes no space that it does not know of.
import { fileName, HEADER_BYTES, rangeName } from '../../runtime/broker/storage/log-files.ts';
import type { Store } from '../../runtime/broker/store/store.ts';
import { Broken } from './broken.ts';
import type { Disk } from './node/disk.ts';
import { roundToSectors } from './node/file.ts';
import { DATA_FOLDER } from './node/node-process.ts';

export function checkNoLeak(disk: Disk, store: Store) {
  const files = [...store.catalog.files, store.catalog.open];
  const wanted = {
    // The next checkpoint takes the place of an unfinished one.
    '': ['identity.json', 'checkpoint', 'checkpoint.new', 'reserve'],
    '/log': files.map(fileName),
    '/index': files.map((file) => `${rangeName(file)}.index`),
  };
  let [namedBytes, countedBytes] = [0, 0];
  for (const [folder, names] of Object.entries(wanted)) {
    for (const [name, { size }] of disk.filesIn(DATA_FOLDER + folder)) {
      if (!names.includes(name)) throw new Broken('leaked file', `${folder}/${name} is of no use`);
      namedBytes += roundToSectors(size);
      if (folder) countedBytes += size;
    }
  }
  if (namedBytes < disk.usedBytes)
    throw new Broken(
      'leaked file',
      `deleted files that are still open take ${disk.usedBytes - namedBytes} bytes`,
    );
  // The store leaves out the headers of the log's segments.
  if (Math.abs(countedBytes - store.usedBytes) > files.length * HEADER_BYTES)
    throw new Broken('wrong count', `the store counts ${store.usedBytes} bytes, and has ${countedBytes}`);
}
