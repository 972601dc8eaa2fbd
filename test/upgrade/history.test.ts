import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HistoryRecorder } from '../../operator/control/history-recorder.ts';
import { operatorIdentity } from '../../operator/control/identity.ts';
import { MemberLink } from '../../operator/control/member-link.ts';
import { TUNING } from '../support/history.ts';
import { certificates, startRpcPod } from '../support/pod.ts';
import { answering } from '../support/resources.ts';
import { decodePoint } from '../../operator/control/history-codec.ts';
import { OLD } from './old-release.ts';

test('a member of release 0.1.0 keeps its link, and is in the history that a new member keeps', async () => {
  await using old = await startRpcPod(answering(1), { name: 'old', script: OLD });
  await using fresh = await startRpcPod(answering(1), { name: 'new' });
  const identity = operatorIdentity({ data: certificates, location: 'tls' });
  const closed = vi.fn();
  const links = [old, fresh].map(
    ({ name, ports }) =>
      new MemberLink(
        { memberName: name, url: `wss://127.0.0.1:${ports.control}`, identity },
        {
          opened: () => recorder.noteLink(),
          reported: (report, _, happenings) => recorder.step.addReport(name, report, happenings, Date.now()),
          closed,
        },
      ),
  );
  const port = { links: () => links, tuning: () => ({ status: TUNING, mode: 'Auto' }), maxBytes: () => 1e6 };
  const recorder = new HistoryRecorder(port, pino(), []);
  onTestFinished(() => [recorder, ...links].forEach((it) => it.stop()));

  await expect.poll(() => fresh.command({ name: 'listHistory' })).toHaveLength(2);

  const times = (await fresh.command({ name: 'listHistory' })).map(({ toMs }) => toMs);
  const [entry] = await fresh.command({ name: 'readHistory', times });
  expect(decodePoint(entry).members.map(({ name }) => name)).toContain('old');
  expect(closed).not.toHaveBeenCalled();
  expect(old.output).not.toContain('refused a directive');
});
