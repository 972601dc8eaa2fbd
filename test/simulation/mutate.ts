// Loaded with --import, this edits source files as Node reads them. MUTATIONS has the edits, as JSON.
import { registerHooks } from 'node:module';
import type { Edit } from './mutant.ts';

const edits = JSON.parse(process.env.MUTATIONS!) as Edit[];

registerHooks({
  load(url, context, nextLoad) {
    const loaded = nextLoad(url, context);
    const own = edits.filter(([file]) => url.endsWith(`/${file}`));
    if (own.length === 0) return loaded;
    const text = Buffer.from(loaded.source as Uint8Array).toString();
    return {
      ...loaded,
      source: own.reduce((source, [, sound, broken]) => source.replace(sound, () => broken), text),
    };
  },
});
