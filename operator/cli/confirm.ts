import { createInterface } from 'node:readline/promises';
import { UserError } from '../platform/errors.ts';

export async function confirm(question: string, { yes }: { readonly yes?: boolean }): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw new UserError(`there is no terminal to ask on, so give --yes: ${question}`);
  using terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${question} [y/N] `).catch(() => '');
  if (!/^y(es)?$/i.test(answer.trim())) throw new UserError('nothing was done');
}
