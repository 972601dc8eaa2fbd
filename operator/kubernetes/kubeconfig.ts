import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig, type User } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { messageOf, UserError } from '../platform/errors.ts';

export interface KubeChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** The library does not read these fields of a kubeconfig's user. */
interface WrittenUser {
  readonly tokenFile?: string;
  readonly 'as-groups'?: string[];
}

type CompleteUser = User & { readonly hasGroups: boolean };

interface Exec {
  readonly apiVersion: string;
  readonly command: string;
  readonly env?: object[] | null;
}

/** Chooses the cluster and the user that kubectl would. The library's own loader lets the last of several files win. */
export function loadKubeConfig({ kubeconfig, context }: KubeChoice = {}): KubeConfig {
  const usual = process.env.KUBECONFIG || join(homedir(), '.kube', 'config');
  const files = kubeconfig ? [kubeconfig] : usual.split(delimiter).filter((file) => existsSync(file));
  const parts = files.map(readPart);
  const config = new KubeConfig();
  // The library takes the first of several entries with one name, as kubectl does.
  config.loadFromOptions({
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: context || (parts.find((part) => part.currentContext)?.currentContext ?? ''),
  });
  if (!config.currentContext && process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  if ((config.getCurrentUser() as CompleteUser | null)?.hasGroups)
    throw new UserError(
      'the kubeconfig\'s user has "as-groups", which sluice cannot send; use another context',
    );
  if (config.getCurrentCluster()) return config;
  throw new UserError(
    config.currentContext
      ? `the kubeconfig has no context "${config.currentContext}", or not its cluster`
      : 'no Kubernetes cluster is configured; set KUBECONFIG or --kubeconfig, or give --data-dir to ask a sluice dev',
  );
}

function readPart(file: string): KubeConfig {
  try {
    const written = (parse(readFileSync(file, 'utf8')) ?? {}) as { users?: { user?: WrittenUser }[] };
    const part = new KubeConfig();
    part.loadFromString(JSON.stringify(written));
    part.makePathsAbsolute(dirname(file));
    part.users = part.users.map((user, at) =>
      completeUser(user, written.users![at]!.user ?? {}, dirname(file)),
    );
    // Without this the library refuses a plain address, such as that of `kubectl proxy`.
    part.clusters = part.clusters.map((it) =>
      it.server.startsWith('http:') ? { ...it, skipTLSVerify: true } : it,
    );
    return part;
  } catch (error) {
    throw new UserError(`cannot read the kubeconfig: ${file}: ${messageOf(error).split('\n')[0]}`);
  }
}

function completeUser(user: User, written: WrittenUser, folder: string): CompleteUser {
  const exec = user.exec as Exec | undefined;
  const tokenFile = written.tokenFile && resolve(folder, written.tokenFile);
  return {
    ...user,
    hasGroups: Boolean(written['as-groups']?.length),
    ...(tokenFile && { authProvider: { name: 'tokenFile', config: { tokenFile } } }),
    ...(exec && { exec: completeExec(exec, folder) }),
  };
}

function completeExec(exec: Exec, folder: string): Exec {
  const info = { apiVersion: exec.apiVersion, kind: 'ExecCredential', spec: { interactive: false } };
  return {
    ...exec,
    command: exec.command.includes('/') ? resolve(folder, exec.command) : exec.command,
    env: [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify(info) }],
  };
}
