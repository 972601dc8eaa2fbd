import type { Records } from './delivery.ts';
import type { Located, ReadOffer } from './located.ts';

/** With this an IO thread reads messages itself, as long as that needs no wait for the disk. */
export interface LocatedReader {
  offer(): ReadOffer | undefined;
  /** Returns all the messages or nothing. The core must then read them, since it alone waits for the disk and repairs. */
  read(topic: string, located: Located): Records | undefined;
}
