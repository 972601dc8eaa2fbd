import 'reflect-metadata';
import { createPrivateKey, KeyObject, type webcrypto, X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { TLS_FILES, TLS_NAMES } from '../../runtime/control/pod-config.ts';
import type { Files } from '../platform/platform.ts';
import { PRIVATE_FILES } from './identity.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;
/** Certificates are valid from this date, so that a clock that is wrong at either end cannot put one in the future. */
const NOT_BEFORE = new Date(0);
const CA_VALIDITY_MS = 20 * 365 * DAY_MS;
/** A clock that is before this date is wrong. The CA is never renewed, so such a clock must not bring its end forward. */
const EARLIEST_TRUE_TIME_MS = Date.UTC(2026, 0);
const VALIDITY_MS = 365 * DAY_MS;
/**
 * Certificates are renewed this early so that they outlast an operator that is away, or a cluster that is paused, for
 * months.
 */
const RENEW_BEFORE_MS = VALIDITY_MS / 2;

interface Authority {
  readonly subject: string;
  readonly key: webcrypto.CryptoKey;
}

/** Issues a CA for one cluster, a certificate that its members share, and a certificate for the operator. */
export async function issueCertificates(): Promise<Files> {
  const keys = await generateKeys();
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    notBefore: NOT_BEFORE,
    notAfter: new Date(Math.max(Date.now(), EARLIEST_TRUE_TIME_MS) + CA_VALIDITY_MS),
    name: 'CN=Sluice cluster CA',
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  return reissueCertificates({
    [TLS_FILES.ca]: ca.toString('pem'),
    [PRIVATE_FILES.caKey]: toPem(keys.privateKey),
  });
}

/**
 * Renews the certificates that are due. The CA stays the same, so members with old and new certificates trust each
 * other.
 */
export async function renewCertificates(files: Files): Promise<Files | undefined> {
  const isDue = [TLS_FILES.cert, PRIVATE_FILES.cert].some(
    (name) =>
      files[name] && new X509Certificate(files[name]).validToDate.getTime() - Date.now() < RENEW_BEFORE_MS,
  );
  return isDue && files[PRIVATE_FILES.caKey] ? reissueCertificates(files) : undefined;
}

export async function reissueCertificates(files: Files, nowMs = Date.now()): Promise<Files> {
  const authority = {
    subject: new x509.X509Certificate(files[TLS_FILES.ca]!).subject,
    key: createPrivateKey(files[PRIVATE_FILES.caKey]!).toCryptoKey(ALGORITHM, false, ['sign']),
  };
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const member = await issue(authority, TLS_NAMES.member, [serverAuth, clientAuth], nowMs);
  const operator = await issue(authority, TLS_NAMES.operator, [clientAuth], nowMs);
  return {
    ...files,
    [TLS_FILES.cert]: member.cert,
    [TLS_FILES.key]: member.key,
    [PRIVATE_FILES.cert]: operator.cert,
    [PRIVATE_FILES.key]: operator.key,
  };
}

async function issue(
  authority: Authority,
  name: string,
  usages: x509.ExtendedKeyUsage[],
  nowMs: number,
): Promise<{ cert: string; key: string }> {
  const keys = await generateKeys();
  const cert = await x509.X509CertificateGenerator.create({
    notBefore: NOT_BEFORE,
    notAfter: new Date(nowMs + VALIDITY_MS),
    subject: `CN=${name}`,
    issuer: authority.subject,
    publicKey: keys.publicKey,
    signingKey: authority.key,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(usages),
      new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: name }]),
    ],
  });
  return { cert: cert.toString('pem'), key: toPem(keys.privateKey) };
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function toPem(key: webcrypto.CryptoKey): string {
  return KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString();
}
