/**
 * The API has one call for all three, so Sluice's broker begins each receipt handle with the word that says what a
 * change of its invisible time means. A client may put another of these words there.
 */
export type Intent = 'Extend' | 'Fail' | 'Undelivered';

export function withIntent(handle: string, intent: Intent): string {
  return handle.replace(/^\w+/, intent);
}
