import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { TLS_FILES } from '../../runtime/control/pod-config.ts';
import { issueCertificates } from './certificates.ts';
import { operatorIdentity } from './identity.ts';
import { MemberLink } from './member-link.ts';

test.each([
  { when: 'has a certificate of another CA', isOtherCa: true },
  { when: 'hangs up', isOtherCa: false },
])('a member that $when is untrusted: $isOtherCa', async ({ isOtherCa }) => {
  const ours = await issueCertificates();
  const theirs = isOtherCa ? await issueCertificates() : ours;
  const [ca, cert, key] = [TLS_FILES.ca, TLS_FILES.cert, TLS_FILES.key].map((name) => theirs[name]);
  await using server = createServer({ ca, cert, key }, (socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const identity = operatorIdentity({ data: ours, location: 'tls' });

  const link = new MemberLink(
    { memberName: 'a', url: `wss://127.0.0.1:${server.address().port}`, identity },
    {},
  );
  onTestFinished(() => link.stop());

  await expect.poll(() => link.failure, { timeout: 10_000 }).toBeDefined();
  expect(link.isUntrusted).toBe(isOtherCa);
});
