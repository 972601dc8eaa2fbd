import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, chownSync, globSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const SETTINGS = [
  'max_connections=400',
  'fsync=off',
  'log_min_messages=log',
  'log_min_error_statement=panic',
  'default_transaction_isolation=repeatable read',
];

/** Debian's PostgreSQL, on a Unix socket in the folder `host`, and on `address` of a test's own network if that is given. */
export async function startPostgres(setupSql: string, address = '') {
  const bin = globSync('/usr/lib/postgresql/*/bin').at(-1);
  if (!bin) throw new Error('PostgreSQL is not installed; apt-get install postgresql');
  const host = mkdtempSync(join(tmpdir(), 'sluice-postgres-'));
  // It refuses to run as root.
  const nobody = 65_534;
  const user = process.getuid!() === 0 ? { uid: nobody, gid: nobody, cwd: host } : {};
  if (user.uid) chownSync(host, nobody, nobody);
  execFileSync(
    join(bin, 'initdb'),
    ['-D', host, '-U', 'postgres', '-A', 'trust', '--no-sync', '--no-locale'],
    user,
  );
  execFileSync(join(bin, 'postgres'), ['--single', '-D', host, 'postgres'], {
    ...user,
    input: setupSql,
    stdio: 'pipe',
  });
  if (address) appendFileSync(join(host, 'pg_hba.conf'), 'host all all 10.0.0.0/8 trust\n');
  const server = spawn(
    join(bin, 'postgres'),
    ['-D', host, '-k', host, ...[...SETTINGS, `listen_addresses=${address}`].flatMap((it) => ['-c', it])],
    user,
  );
  for await (const line of createInterface(server.stderr)) if (line.includes('ready to accept')) break;
  server.stderr.resume();
  return {
    host,
    async [Symbol.asyncDispose]() {
      server.kill('SIGQUIT');
      await once(server, 'exit');
      rmSync(host, { recursive: true, force: true });
    },
  };
}
