import { edit, type Mutant } from '../mutant.ts';
import type { Mix } from './world.ts';

const POWER_CUTS: Partial<Mix> = { endings: Array.from({ length: 6 }, () => 'PowerCut'), flush: 'Sync' };

export const MUTANTS: Record<string, Mutant<Mix>> = {
  'a write counts as durable before it is flushed': {
    breaks: 'lost',
    edits: [edit('storage/log-writer', 'policy.flushEachWrite || waiters.length > 0', 'waiters.length > 0')],
    mix: POWER_CUTS,
  },
  'a torn write is taken for damage': {
    breaks: 'false repair',
    edits: [edit('storage/recovery', 'end < flushedOffset ||', 'true ||')],
    mix: POWER_CUTS,
  },
  'a rewritten file takes its name before it is flushed': {
    breaks: 'lost',
    edits: [edit('storage/file-writer', 'await this.#handle.datasync();', '')],
    mix: POWER_CUTS,
  },
  'a rewrite leaves out the timers': {
    breaks: 'wrong read',
    edits: [edit('store/live-records', 'of [...timers, ...prepared])', 'of prepared)')],
  },
  'space is freed for an expiry that the replicas do not have': {
    breaks: 'lost',
    edits: [edit('store/store', 'replicatedOffset = replicatedOffset', 'replicatedOffset = Infinity')],
    mix: { cutChance: 0.2 },
  },
  'a file that a crash left unfinished is kept': {
    breaks: 'leaked file',
    edits: [edit('storage/find-files', 'name.endsWith(UNFINISHED)', 'false')],
  },
  'only files with nothing live are freed': {
    breaks: 'space not freed',
    edits: [edit('store/reclaimer', 'const plan = ', 'const plan = undefined && ')],
  },
  'a backfill copies only the first file of a range': {
    breaks: 'lost',
    edits: [
      edit(
        'store/backfiller',
        'gap = catalog.splitGap(gap, first.end);',
        'Object.assign(first, { end: gap.end });',
      ),
    ],
    mix: { absenceChance: 0.6, damageChance: 0 },
  },
  'an index is rebuilt as if its damaged file were whole': {
    breaks: 'lost',
    edits: [edit('store/rebuild-index', 'if (!isWhole) await onIncomplete();', '')],
    mix: { ...POWER_CUTS, damageChance: 1, deedsPerLife: 40 },
  },
  'a file that lacks a message is never copied again': {
    breaks: 'not mended',
    edits: [edit('store/backfiller', 'incomplete && (await this.#complete(incomplete))', 'false')],
    mix: { ...POWER_CUTS, damageChance: 1, deedsPerLife: 40 },
  },
  'a write that finds no room fails the log': {
    breaks: 'internal error',
    edits: [edit('storage/volume', "'ENOSPC', 'EDQUOT'", "'EDQUOT'")],
    mix: { fullChance: 0.02 },
  },
};
