import type { ShardStore } from '../store/shard-store.ts';
import type { Effect } from './protocol.ts';

export type LinkEffect = Extract<Effect<Buffer>, { kind: 'dial' | 'send' | 'ship' | 'close' }>;

/** A replica's effects are carried out on these targets. */
export interface EffectTargets {
  readonly store: ShardStore;
  readonly incarnation: string;
  /** Carries out an effect on the links to the other members. */
  readonly onLink: (effect: LinkEffect) => void;
  readonly onFenceSaved: (epoch: number) => void;
}

/** Carries out an effect on the store, or passes it on to the links. */
export function performEffect(effect: Effect<Buffer>, targets: EffectTargets): void {
  const { store } = targets;
  switch (effect.kind) {
    case 'store':
      store.giveUpDamagedTail();
      return store.log.appendCopied(effect.records);
    case 'startEpoch':
      store.giveUpDamagedTail();
      store.giveUpSkip();
      return store.log.startEpoch(effect.epoch, targets.incarnation);
    case 'truncate':
      return store.truncate(effect.offset);
    case 'restart':
      return store.restart(effect.offset);
    case 'skip':
      return store.skip(effect.skip);
    case 'endSkip':
      return store.endSkip();
    case 'saveFence':
      return store.saveFence(effect.epoch, () => targets.onFenceSaved(effect.epoch));
    case 'saveRecord':
      return store.saveRecord(effect.record);
    default:
      return targets.onLink(effect);
  }
}
