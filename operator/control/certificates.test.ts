import { X509Certificate } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { TLS_FILES } from '../../runtime/control/pod-config.ts';
import { issueCertificates, renewCertificates } from './certificates.ts';

const YEAR_MS = 365 * 86_400_000;

afterEach(() => vi.useRealTimers());

test('a CA lasts 20 years', async () => {
  const { validToDate } = new X509Certificate((await issueCertificates())[TLS_FILES.ca]);

  expect((validToDate.getTime() - Date.now()) / YEAR_MS).toBeCloseTo(20);
});

test.each([2, -30])(
  'certificates from a clock that was wrong by %i years are valid once it is right',
  async (years) => {
    vi.setSystemTime(Date.now() + years * YEAR_MS);
    const issued = await issueCertificates();
    vi.useRealTimers();

    const files = (await renewCertificates(issued)) ?? issued;

    for (const name of [TLS_FILES.ca, TLS_FILES.cert]) {
      const { validFromDate, validToDate } = new X509Certificate(files[name]);
      expect(validFromDate.getTime()).toBeLessThan(Date.now());
      expect(validToDate.getTime()).toBeGreaterThan(Date.now());
    }
  },
);
