import type {
  CommandNamed,
  MessageCommand,
  Outcome,
  Picked,
  PurgePlan,
  Purged,
  Redriven,
  ResetPlan,
} from '../../control/message-commands.ts';
import type { Delivery } from './client-calls.ts';

type Asked<Name extends MessageCommand['name']> = Omit<CommandNamed<Name>, 'name'>;

/**
 * This lists the parameters and the result of each call that the CLI's commands make beside those of clients. A null
 * result means that the shard lacks the topic or the group.
 */
export interface ChoreCalls {
  positions: [Asked<'positions'>, number[] | null];
  lookUp: [Asked<'lookUp'>, Delivery & { readonly before?: number }];
  outcomes: [Asked<'outcomes'>, Outcome[][]];
  /** Delivers again some dead letters whose queue offsets are below `before`. */
  redrive: [Asked<'redrive'>, Redriven | null];
  pickDeadLetters: [Asked<'pickDeadLetters'>, Picked];
  /** It may stop early. `count` leaves out those of the first `done` offsets that were redriven or purged already. */
  redrivePicked: [Asked<'redrivePicked'>, { readonly count: number; readonly done: number }];
  topicsOfGroup: [Asked<'topicsOfGroup'>, string[] | null];
  planReset: [Asked<'planReset'>, ResetPlan | null];
  reset: [Asked<'reset'>, void];
  planPurge: [Asked<'planPurge'>, PurgePlan | null];
  purge: [Asked<'purge'>, Purged];
}

/** The member that a user has sent a command to performs it, with calls of that user's to the shard. */
export interface CommandCall {
  command: [{ readonly command: MessageCommand; readonly shard: string }, unknown];
}
