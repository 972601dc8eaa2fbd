/**
 * Names who a user's load counts against where the shard is divided fairly. A tenant's users have one share between
 * them, so more users win it nothing. No Secret has a slash in its name, so a tenant is never taken for a user.
 */
export function shareOf(user: string, tenant: string | undefined): string {
  return tenant === undefined ? user : `${tenant}/`;
}
